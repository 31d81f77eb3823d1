# The wheels. pip runs lib/python/build_hook.py, which comes back for these two targets.

.PHONY: wheel portable-wheel wheel-programs wheel-libraries
wheel-programs: install-programs
# Root runs the units and the Slurm plugin, so they have no place in a user's environment.
wheel-libraries: $(filter-out $(addprefix install-,programs service slurm inspect),$(INSTALLS))

deps-pip: deps-build

WHEEL_SOURCES := pyproject.toml $(INSPECT_TABLES) $(MAN_PAGES) $(wildcard packaging/launchers/* packaging/completions/* \
	packaging/cmake/* packaging/pkgconfig/*) \
	$(shell find lib cli/dftracer_inspect -type f -not -path '*/__pycache__/*')

# Leaves the wheel in $(BUILD)/python/dist, and unpacked in $(BUILD)/python/site.
$(BUILD)/python/.ready: $(WHEEL_SOURCES) $(PRODUCTS)
	$(call say,WHEEL,$(@D)/dist)
	$(Q)rm -rf $(@D)/dist $(@D)/site
	$(Q)test -x $(@D)/pip/bin/pip || $(PYTHON) -m venv $(@D)/pip
	$(Q)CC='$(CC)' CFLAGS='$(CFLAGS) $(WARNINGS)' DFTRACERD_BUILD=$(BUILD) $(@D)/pip/bin/pip wheel \
		--quiet --disable-pip-version-check --no-deps --wheel-dir $(@D)/dist .
	$(Q)$(PYTHON) -m zipfile --extract $(@D)/dist/*.whl $(@D)/site
	$(Q)touch $@

wheel: $(BUILD)/python/.ready

# The same wheel, built against glibc 2.28 with conda-forge's compiler, and with its libraries inside.
PORTABLE := $(abspath $(BUILD))/portable
PORTABLE_TOOLS := $(PORTABLE)/tools
PORTABLE_CC := $(PORTABLE_TOOLS)/bin/$(shell uname -m)-conda-linux-gnu-gcc
PORTABLE_LIBBPF := $(or $(LIBBPF_ARCHIVE),$(BUILD)/libbpf-trixie.tar.gz)

# The release of libbpf from which that release of Debian builds its package.
$(BUILD)/libbpf-%.tar.gz: packaging/fetch-libbpf.sh
	$(call say,FETCH,$@)
	$(Q)$< $* $@

$(PORTABLE_TOOLS)/.ready: packaging/portable/make-tools.sh packaging/deps/portable.conda
	$(call say,CONDA,$(@D))
	$(Q)rm -rf $(PORTABLE) && $< $(@D) && touch $@

portable-wheel: deps-build
	$(Q)$(MAKE) $(PORTABLE_TOOLS)/.ready $(PORTABLE_LIBBPF) $(VENVS)/auditwheel/.ready
	$(Q)PKG_CONFIG_PATH= PKG_CONFIG_LIBDIR=$(PORTABLE_TOOLS)/lib/pkgconfig $(MAKE) -j$(JOBS) wheel \
		BUILD=$(PORTABLE)/build CC='$(PORTABLE_CC)' CPPFLAGS='-isystem $(PORTABLE_TOOLS)/include' \
		PYTHON=$(PORTABLE_TOOLS)/bin/python LIBBPF_ARCHIVE=$(PORTABLE_LIBBPF) SLURM_PREFIX=
	$(Q)rm -f $(PACKAGES)/*.whl
	$(Q)$(VENVS)/auditwheel/bin/python packaging/portable/bundle.py $(PORTABLE) $(PACKAGES)
