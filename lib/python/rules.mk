# pip builds the Python package (see build_hook.py). `make` builds only the marker hook that
# `dftracer-ctl run` puts on PYTHONPATH: an archive, in which Python leaves no caches.

MARKERS := lib/dftracer/markers.zip
PRODUCTS += $(BUILD)/$(MARKERS)
INSTALLS += install-markers
INSTALLED += $(PREFIX)/$(MARKERS)

$(BUILD)/$(MARKERS): lib/python/sitecustomize.py $(wildcard lib/python/dftracer_hooks/*.py)
	$(call say,ZIP,$@)
	$(Q)cd lib/python && $(PYTHON) -m zipfile --create $(abspath $@) sitecustomize.py dftracer_hooks

.PHONY: install-markers
install-markers: $(BUILD)/$(MARKERS)
	$(Q)install -D -m 644 $< $(DESTDIR)$(PREFIX)/$(MARKERS)

PYTHON_SOURCES := pyproject.toml \
	$(shell find lib $(wildcard cli/dftracer_inspect) -type f -not -path '*/__pycache__/*')

# Leaves the wheel in $(BUILD)/python/dist, and unpacked in $(BUILD)/python/site.
$(BUILD)/python/.ready: $(PYTHON_SOURCES)
	$(call say,WHEEL,$(@D)/dist)
	$(Q)rm -rf $(@D)/dist $(@D)/site
	$(Q)test -x $(@D)/pip/bin/pip || $(PYTHON) -m venv $(@D)/pip
	$(Q)CC='$(CC)' CFLAGS='$(CFLAGS) $(WARNINGS)' $(@D)/pip/bin/pip wheel --quiet \
		--disable-pip-version-check --no-deps --wheel-dir $(@D)/dist .
	$(Q)$(PYTHON) -m zipfile --extract $(@D)/dist/*.whl $(@D)/site
	$(Q)touch $@

.PHONY: wheel lint-mypy
wheel: $(BUILD)/python/.ready

LINTS += lint-mypy
lint-mypy: $(VENVS)/mypy/.ready
	$(Q)$(VENVS)/mypy/bin/mypy --config-file lib/python/mypy.ini --cache-dir $(BUILD)/mypy

tidy/lib/python/native/%.c: TIDY_FLAGS = \
	-isystem $(shell $(PYTHON) -c 'import sysconfig; print(sysconfig.get_path("include"))')
