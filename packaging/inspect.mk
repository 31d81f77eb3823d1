# dftracer-inspect for a whole site. Distributions lack DuckDB, so setup-inspect adds the libraries.

INSPECT_HOME := $(PREFIX)/lib/dftracer/inspect
SETUP_INSPECT := $(PREFIX)/libexec/dftracer/setup-inspect
INSPECT_FILES := run_inspect.py $(patsubst cli/%,%,$(shell find cli/dftracer_inspect -type f \
	-not -path '*/__pycache__/*'))
# What pyproject.toml copies into a wheel's dftracer_inspect/writer.
INSPECT_TABLES := $(shell sed -n 's|^"\(.*\)" = "dftracer_inspect/writer/.*|\1|p' pyproject.toml)

INSTALLS += install-inspect
INSTALLED += $(PREFIX)/bin/dftracer-inspect $(SETUP_INSPECT)

.PHONY: install-inspect uninstall-inspect
install-inspect: HOME_STAGE = $(DESTDIR)$(INSPECT_HOME)
install-inspect: $(BUILD)/inspect/libinspect.so
	$(Q)rm -rf $(HOME_STAGE)/dftracer_inspect
	$(Q)install -D -m 644 -t $(HOME_STAGE) packaging/launchers/find-other.sh
	$(Q)tar --create -C cli --mode=a=rX,u+w $(INSPECT_FILES) | \
		(umask 022 && tar --extract --no-same-owner -C $(HOME_STAGE))
	$(Q)install -m 644 $< $(HOME_STAGE)/dftracer_inspect
	$(Q)$(foreach table,$(INSPECT_TABLES),install -D -m 644 $(table) $(HOME_STAGE)/dftracer_inspect/writer/$(table) &&) true
	$(Q)sed -n 's/^dependencies = \["\(.*\)"\]$$/\1/p' pyproject.toml | sed 's/", "/\n/g' | \
		install -m 644 /dev/stdin $(HOME_STAGE)/requirements.txt
	$(Q)install -D -m 755 packaging/launchers/dftracer-inspect.sh $(DESTDIR)$(PREFIX)/bin/dftracer-inspect
	$(Q)install -D -m 755 packaging/launchers/setup-inspect.sh $(DESTDIR)$(SETUP_INSPECT)
	$(Q)$(if $(DESTDIR),,$(SETUP_INSPECT) --refresh)

uninstall: uninstall-inspect
uninstall-inspect:
	$(Q)rm -rf $(DESTDIR)$(INSPECT_HOME)
