# The source archive, built in bare Debian roots. `make test-debian-N` runs the README's first command
# in release N, and `make soak-debian-N` both. A root stays in $(ROOTS), with its log, if it fails.

ROOTS := $(BUILD)/roots
DEBIAN_RELEASES := 12 13
CODENAME_11 := bullseye
CODENAME_12 := bookworm
CODENAME_13 := trixie

ROOT_NEEDS := $(DIST) $(VENVS)/pytest/.ready
in_roots = $(call pytest,pytest,$@,--timeout 7200 'tests/builds/$(1)')

DEBIAN_TESTS := $(DEBIAN_RELEASES:%=test-debian-%)
DEBIAN_SOAKS := $(DEBIAN_RELEASES:%=soak-debian-%)
SOAKS += $(DEBIAN_SOAKS) soak-clang soak-libbpf soak-zlib
.PHONY: $(DEBIAN_TESTS) $(DEBIAN_SOAKS) soak-clang soak-libbpf soak-zlib

$(DEBIAN_TESTS): test-debian-%: deps-roots
	$(Q)$(MAKE) $(ROOT_NEEDS) $(ROOTS)/debian-$*.tar
	$(Q)$(call in_roots,test_readme.py::test_make_demo[$*])

$(DEBIAN_SOAKS): soak-debian-%: deps-roots
	$(Q)$(MAKE) $(ROOT_NEEDS) $(ROOTS)/debian-$*.tar
	$(Q)$(call in_roots,test_readme.py::test_make_demo_and_make_test[$*])

SOAKS += soak-newcomer
.PHONY: soak-newcomer
soak-newcomer: deps-roots
	$(Q)$(MAKE) $(ROOT_NEEDS) $(ROOTS)/debian-13.tar
	$(Q)$(call in_roots,test_tutorials.py)

soak-clang: deps-build deps-roots
	$(Q)$(MAKE) $(ROOT_NEEDS) $(ROOTS)/debian-13.tar
	$(Q)$(call in_roots,test_clang.py)

soak-libbpf: deps-roots
	$(Q)$(MAKE) $(ROOT_NEEDS) $(ROOTS)/debian-11.tar $(BUILD)/libbpf-trixie.tar.gz
	$(Q)$(call in_roots,test_old_system.py)

soak-zlib: all $(VENVS)/pytest/.ready
	$(Q)$(MAKE) -j$(JOBS) BUILD=$(BUILD)/zlib GZIP_LIBRARY=zlib $(BUILD)/zlib/bin/dftracerd
	$(Q)$(call pytest,pytest,$@,tests/builds/test_zlib.py)

# Private, since a root holds setuid programs and this machine's proxy settings.
$(ROOTS)/debian-%.tar: tests/builds/make-root.sh
	$(call say,ROOT,$@)
	$(Q)chmod 700 $(@D)
	$(Q)$< $(CODENAME_$*) $@

# The ways to install, each with all that it downloads.
SOAKS += soak-pip soak-portable-wheel soak-site-why
.PHONY: soak-pip soak-portable-wheel soak-site-why
soak-pip: deps-pip deps-test $(DIST) wheel $(VENVS)/pytest/.ready
	$(Q)$(call in_roots,test_pip.py)

soak-portable-wheel: portable-wheel $(VENVS)/pytest/.ready
	$(Q)$(call in_roots,test_portable_wheel.py)

soak-site-why: deb deps-roots
	$(Q)$(MAKE) $(ROOT_NEEDS) $(ROOTS)/debian-12.tar
	$(Q)$(call in_roots,test_site_why.py)

SOAKS += soak-duckdb-oldest
.PHONY: soak-duckdb-oldest
soak-duckdb-oldest: all wheel $(addprefix $(VENVS)/,duckdb-oldest/.ready inspect/.executorch core/.ready)
	$(Q)PYTHONPATH=$$(echo $(abspath $(VENVS))/duckdb-oldest/lib/python*/site-packages):$(abspath $(BUILD))/python/site \
		$(call pytest,inspect,$@,tests/inspect -m 'not soak and not records')
