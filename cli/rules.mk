CTL_SOURCES := $(wildcard cli/ctl/*.c lib/client/*.c lib/options/*.c) $(PROTOCOL_SOURCES) \
	$(addprefix lib/base/,basics.c failure.c proc.c text.c values.c)
CTL_PACKAGES := jansson

$(BUILD)/bin/dftracer-ctl: $(call program_objects,$(CTL_SOURCES))
	$(call say,LINK,$@)
	$(Q)$(LINK_PROGRAM) $^ $(shell pkg-config --libs $(CTL_PACKAGES)) -lm -o $@

PRODUCTS += $(BUILD)/bin/dftracer-ctl

# Runs the source tree's dftracer-inspect. The first use installs its libraries.
$(BUILD)/bin/dftracer-inspect: cli/rules.mk
	$(call say,GEN,$@)
	$(Q)printf '%s\n' '#!/bin/sh' 'venv="$(abspath $(VENVS))/inspect"' \
		'[ -e "$$venv/.ready" ] || make -sC "$(CURDIR)" VENVS="$(abspath $(VENVS))" "$$venv/.ready" >&2 || exit' \
		'PYTHONPATH="$(abspath cli)" exec "$$venv/bin/python" -m dftracer_inspect "$$@"' >$@
	$(Q)chmod +x $@

PRODUCTS += $(BUILD)/bin/dftracer-inspect
