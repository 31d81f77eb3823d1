# Installs the programs and what goes with them, and builds the deb and the rpm.

UNITDIR ?= $(PREFIX)/lib/systemd/system
PACKAGES := $(BUILD)/packages

INSTALLED_PROGRAMS := dftracerd dftracer-ctl
MAN_PAGES := $(wildcard docs/man/*.[1-8])
man_path = $(PREFIX)/share/man/man$(subst .,,$(suffix $(1)))/$(notdir $(1))
COMPLETIONS := $(PREFIX)/share/bash-completion/completions
# Only the packages write to /etc: an install stays under its PREFIX, and replaces no site's settings.
SAMPLE_CONFIG := $(PREFIX)/share/dftracer/dftracerd.yaml
ALERTS := $(PREFIX)/share/dftracer/dftracer-alerts.yml

INSTALLS += install-programs install-service
INSTALLED += $(INSTALLED_PROGRAMS:%=$(PREFIX)/bin/%) $(INSTALLED_PROGRAMS:%=$(COMPLETIONS)/%) \
	$(UNITDIR)/dftracerd.service $(UNITDIR)/dftracerd.socket $(SAMPLE_CONFIG) $(ALERTS) \
	$(foreach page,$(MAN_PAGES),$(call man_path,$(page))) $(COMPLETIONS)/dftracer-inspect

.PHONY: install-programs install-service dist deb rpm
install-service:
	$(Q)install -D -m 644 -t $(DESTDIR)$(UNITDIR) packaging/systemd/dftracerd.socket
	$(Q)sed 's|@BINDIR@|$(PREFIX)/bin|' packaging/systemd/dftracerd.service.in \
		>$(DESTDIR)$(UNITDIR)/dftracerd.service
	$(Q)chmod 644 $(DESTDIR)$(UNITDIR)/dftracerd.service
	$(Q)install -D -m 644 packaging/dftracerd.yaml $(DESTDIR)$(SAMPLE_CONFIG)
	$(Q)install -D -m 644 packaging/prometheus/dftracer-alerts.yml $(DESTDIR)$(ALERTS)

install-programs: $(INSTALLED_PROGRAMS:%=$(BUILD)/bin/%)
	$(Q)install -D -m 755 -t $(DESTDIR)$(PREFIX)/bin $^
	$(Q)install -D -m 644 packaging/completions/dftracer.bash $(DESTDIR)$(COMPLETIONS)/dftracer-ctl
	$(Q)ln -sf dftracer-ctl $(DESTDIR)$(COMPLETIONS)/dftracerd
	$(Q)ln -sf dftracer-ctl $(DESTDIR)$(COMPLETIONS)/dftracer-inspect
	$(Q)$(foreach page,$(MAN_PAGES),install -D -m 644 $(page) $(DESTDIR)$(call man_path,$(page)) &&) true

include packaging/inspect.mk packaging/wheel.mk

# Everything that the programs' build lacks is named at once, before anything is compiled.
$(LIBBPF): | $(BUILD)/needs.checked
$(BUILD)/needs.checked:
	$(Q)CC='$(CC)' CLANG='$(CLANG)' CPPFLAGS='$(CPPFLAGS)' sh packaging/check-needs.sh cc stdio.h clang \
		pkg-config $(sort $(filter-out %.pc,$(DAEMON_PACKAGES))) uthash.h xxhash.h
	$(Q)mkdir -p $(@D) && touch $@

DIST_NAME := dftracerd-$(VERSION)
DIST := $(PACKAGES)/$(DIST_NAME).tar.gz
DIST_FILES := $(wildcard Makefile README.md LICENSE pyproject.toml .gitignore .clang-*) \
	$(shell find bpf daemon lib cli tests packaging docs -type f -not -path '*/__pycache__/*')

dist: $(DIST)
$(DIST): $(DIST_FILES)
	$(call say,TAR,$@)
	$(Q)tar --create --gzip --file $@ --owner=0 --group=0 --transform 's|^|$(DIST_NAME)/|' $(sort $^)

# The distribution chooses a package's flags and folders, not the make that asks for it.
PACKAGE_BUILD := env -u MAKEFLAGS -u MAKELEVEL -u BUILD -u VENVS -u PREFIX -u LIBDIR -u UNITDIR \
	-u DESTDIR -u SANITIZE -u WERROR -u CFLAGS -u LIBBPF_ARCHIVE

DEB_STATIC_LIBBPF := DEB_BUILD_PROFILES=pkg.dftracerd.static-libbpf \
	LIBBPF_ARCHIVE=$(abspath $(LIBBPF_ARCHIVE))

deb: deps-build deps-deb
	$(Q)$(MAKE) $(BUILD)/deb/.ready

$(BUILD)/deb/.ready: $(DIST) $(LIBBPF)
	$(call say,DEB,$(PACKAGES))
	$(Q)rm -rf $(@D)/* $(PACKAGES)/*.deb
	$(Q)tar --extract --file $< --directory $(@D)
	$(Q)cd $(@D)/$(DIST_NAME) && cp -r packaging/debian . && \
		$(PACKAGE_BUILD) $(if $(LIBBPF_ARCHIVE),$(DEB_STATIC_LIBBPF)) \
		dpkg-buildpackage --build=binary --no-sign >../log 2>&1 || \
		{ tail -n 40 ../log; exit 1; }
	$(Q)cp $(@D)/dftracerd_$(VERSION)_*.deb $(PACKAGES)
	$(Q)touch $@

# On Debian the build's needs are not in rpm's database.
RPMBUILD_FLAGS ?= $(if $(wildcard /etc/debian_version),--nodeps)

rpm: deps-build deps-rpm
	$(Q)$(MAKE) $(BUILD)/rpm/.ready

$(BUILD)/rpm/.ready: $(DIST) $(LIBBPF)
	$(call say,RPM,$(PACKAGES))
	$(Q)rm -rf $(@D)/* $(PACKAGES)/*.rpm
	$(Q)install -D -m 644 -t $(@D)/SOURCES $< $(LIBBPF_ARCHIVE)
	$(Q)$(PACKAGE_BUILD) rpmbuild -ta $(@D)/SOURCES/$(<F) --define '_topdir $(abspath $(@D))' \
		--define '_dbpath $(abspath $(@D))/db' $(RPMBUILD_FLAGS) \
		$(if $(LIBBPF_ARCHIVE),--define 'libbpf_archive $(notdir $(LIBBPF_ARCHIVE))') \
		>$(@D)/log 2>&1 || { tail -n 40 $(@D)/log; exit 1; }
	$(Q)cp $(@D)/RPMS/*/$(DIST_NAME)-*.rpm $(@D)/SRPMS/*.rpm $(PACKAGES)
	$(Q)touch $@
