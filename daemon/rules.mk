# ISA-L compresses six times as fast as zlib. GZIP_LIBRARY=zlib builds without it.
GZIP_LIBRARY ?= $(if $(shell pkg-config --exists libisal 2>/dev/null && echo yes),isal,zlib)
DAEMON_PACKAGES := $(LIBBPF_PACKAGES) libelf libdw yaml-0.1 libsystemd jansson $(GZIP_LIBRARY:isal=libisal)
SANITIZE_FLAGS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all)
PROGRAM_FLAGS := -pthread -fPIE -fstack-protector-strong -ffunction-sections \
	$(or $(SANITIZE_FLAGS),-flto=auto)
LINK_PROGRAM = $(CC) $(CFLAGS) $(PROGRAM_FLAGS) -pie -Wl,--gc-sections,--as-needed,-z,relro,-z,now $(LDFLAGS)

PROTOCOL_SOURCES := $(wildcard lib/protocol/*.c)
DAEMON_SOURCES := $(filter-out daemon/output/gzip_%,$(wildcard daemon/*.c daemon/*/*.c)) \
	daemon/output/gzip_$(GZIP_LIBRARY).c $(wildcard lib/base/*.c lib/client/*.c lib/options/*.c) \
	$(PROTOCOL_SOURCES)
program_objects = $(patsubst %.c,$(BUILD)/obj/programs/%.o,$(1))

$(BUILD)/obj/programs/%.o: %.c $(LIBBPF)
	$(call say,CC,$@)
	$(Q)$(COMPILE) $(PROGRAM_FLAGS) -DDFTRACER_BINDIR='"$(PREFIX)/bin"' \
		$(shell pkg-config --cflags $(DAEMON_PACKAGES)) -c $< -o $@

DAEMON_GENERATED := $(BPF_BYTES) $(SYSCALL_NAMES)
USES_GENERATED := $(addprefix daemon/kernel/,programs.c scheduler.c look.c wait_calls.c)
$(call program_objects,$(USES_GENERATED)): $(DAEMON_GENERATED)

$(BUILD)/bin/dftracerd: $(call program_objects,$(DAEMON_SOURCES))
	$(call say,LINK,$@)
	$(Q)$(LINK_PROGRAM) $^ $(shell pkg-config --libs $(DAEMON_PACKAGES)) -lm -ldl -o $@

PRODUCTS += $(BUILD)/bin/dftracerd
