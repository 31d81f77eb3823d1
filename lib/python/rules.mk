# pip builds the Python package (see packaging/wheel.mk). `make` builds only the marker hook that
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

.PHONY: lint-mypy
LINTS += lint-mypy
lint-mypy: $(VENVS)/mypy/.ready
	$(Q)$(VENVS)/mypy/bin/mypy --config-file lib/python/mypy.ini --cache-dir $(BUILD)/mypy

tidy/lib/python/native/%.c: TIDY_FLAGS = \
	-isystem $(shell $(PYTHON) -c 'import sysconfig; print(sysconfig.get_path("include"))')
