# The system's libbpf, or with LIBBPF_ARCHIVE=libbpf-VERSION.tar.gz that release, linked statically.

OLDEST_LIBBPF := 1.1
LIBBPF_FOLDER := $(abspath $(BUILD))/libbpf
# Named after the choice, so that another choice rebuilds whatever uses libbpf.
LIBBPF := $(BUILD)/libbpf/$(or $(notdir $(LIBBPF_ARCHIVE)),system).ready

# $(call require_libbpf,PACKAGE,WHERE IT IS)
require_libbpf = pkg-config --atleast-version=$(OLDEST_LIBBPF) $(1) || { \
	echo "dftracerd needs libbpf $(OLDEST_LIBBPF) or later, and $(2) has" \
		"$$(pkg-config --modversion $(1) 2>/dev/null || echo none that pkg-config finds)." \
		"To link a newer one statically, give make LIBBPF_ARCHIVE=libbpf-VERSION.tar.gz;" \
		"see docs/install.md."; exit 1; } >&2

ifeq ($(LIBBPF_ARCHIVE),)
LIBBPF_PACKAGES := libbpf

$(LIBBPF):
	$(Q)$(call require_libbpf,libbpf,this system)
	$(Q)rm -rf $(@D) && mkdir -p $(@D) && touch $@
else
LIBBPF_PACKAGES := $(LIBBPF_FOLDER)/lib/pkgconfig/libbpf.pc libelf zlib

# With its copy of linux/bpf.h, since a system with an old libbpf has an old one of those too.
$(LIBBPF): $(wildcard $(LIBBPF_ARCHIVE))
	$(call say,LIBBPF,$(LIBBPF_ARCHIVE))
	$(Q)rm -rf $(@D) && mkdir -p $(@D)/source
	$(Q)tar --extract --file $(LIBBPF_ARCHIVE) --no-same-owner --strip-components=1 -C $(@D)/source && \
		test -e $(@D)/source/src/libbpf.c || \
		{ echo "LIBBPF_ARCHIVE: $(LIBBPF_ARCHIVE) is no archive of libbpf's source." >&2; exit 1; }
	$(Q)$(MAKE) -C $(@D)/source/src install install_uapi_headers BUILD_STATIC_ONLY=y DESTDIR= \
		PREFIX=$(LIBBPF_FOLDER) LIBDIR=$(LIBBPF_FOLDER)/lib CC='$(CC)' CFLAGS='$(CFLAGS) -fPIE' \
		>$(@D)/log 2>&1 || { tail -n 40 $(@D)/log; exit 1; }
	$(Q)$(call require_libbpf,$(firstword $(LIBBPF_PACKAGES)),$(LIBBPF_ARCHIVE))
	$(Q)touch $@
endif
