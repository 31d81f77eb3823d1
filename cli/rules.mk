CTL_SOURCES := $(wildcard cli/ctl/*.c lib/client/*.c lib/options/*.c) $(PROTOCOL_SOURCES) \
	$(addprefix lib/base/,basics.c failure.c proc.c text.c values.c)
CTL_PACKAGES := jansson

$(BUILD)/bin/dftracer-ctl: $(call program_objects,$(CTL_SOURCES))
	$(call say,LINK,$@)
	$(Q)$(LINK_PROGRAM) $^ $(shell pkg-config --libs $(CTL_PACKAGES)) -lm -o $@

PRODUCTS += $(BUILD)/bin/dftracer-ctl

# Python loads it, so it has no sanitizer.
$(BUILD)/inspect/libinspect.so: $(wildcard cli/dftracer_inspect/native/*.[ch])
	$(call say,CC,$@)
	$(Q)$(CC) $(PROJECT_FLAGS) $(WARNINGS) $(CPPFLAGS) $(filter-out -fsanitize%,$(CFLAGS) $(LDFLAGS)) \
		-fPIC -shared $(filter %.c,$^) -lm -o $@

# Runs the source tree's dftracer-inspect. The first use installs its libraries, unless the tests'
# larger environment is there.
INSPECT_LIBRARIES = $(firstword $(wildcard $(VENVS)/inspect/.ready) $(VENVS)/analysis/.ready)
$(VENVS)/inspect/.ready: packaging/deps/analysis.pip
$(BUILD)/bin/dftracer-inspect: cli/rules.mk | $(BUILD)/inspect/libinspect.so
	$(call say,GEN,$@)
	$(Q)printf '%s\n' '#!/bin/sh' 'venv="$(abspath $(VENVS))/inspect"' \
		'[ -e "$$venv/.ready" ] || venv="$(abspath $(VENVS))/analysis"' \
		'[ -e "$$venv/.ready" ] || make -sC "$(CURDIR)" VENVS="$(abspath $(VENVS))" "$$venv/.ready" >&2 || exit' \
		'export DFTRACER_INSPECT_LIBRARY="$(abspath $(BUILD))/inspect/libinspect.so"' \
		'PYTHONPATH= exec "$$venv/bin/python" "$(abspath cli)/run_inspect.py" "$$@"' >$@
	$(Q)chmod +x $@

PRODUCTS += $(BUILD)/bin/dftracer-inspect

# The Slurm plugin, wherever Slurm's headers are. It suits only the release that they belong to.
SLURM_PREFIX ?= $(if $(wildcard /usr/include/slurm/spank.h),/usr)
SPANK_PLUGIN := lib/dftracer/spank_dftracer.so
SPANK_SOURCE := cli/slurm/spank_dftracer.c
SPANK_FLAGS = -DDFTRACER_BINDIR='"$(PREFIX)/bin"' $(patsubst %,-isystem %/include,$(filter-out /usr,$(SLURM_PREFIX)))
PLUGSTACK_SAMPLE := $(PREFIX)/share/dftracer/plugstack.conf
ifneq ($(SLURM_PREFIX),)
PRODUCTS += $(BUILD)/$(SPANK_PLUGIN)
INSTALLS += install-slurm
endif
INSTALLED += $(PREFIX)/$(SPANK_PLUGIN) $(PLUGSTACK_SAMPLE)
tidy/$(SPANK_SOURCE): TIDY_FLAGS += $(SPANK_FLAGS)

$(BUILD)/$(SPANK_PLUGIN): $(SPANK_SOURCE)
	$(call say,CC,$@)
	$(Q)$(CC) $(PROJECT_FLAGS) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) $(SPANK_FLAGS) \
		-fPIC -shared $< -o $@

.PHONY: install-slurm
install-slurm: $(BUILD)/$(SPANK_PLUGIN)
	$(Q)install -D -m 644 $< $(DESTDIR)$(PREFIX)/$(SPANK_PLUGIN)
	$(Q)sed 's|@PREFIX@|$(PREFIX)|g' packaging/slurm/plugstack.conf.in | \
		install -D -m 644 /dev/stdin $(DESTDIR)$(PLUGSTACK_SAMPLE)
