# Python frames, in real interpreters. Each has a folder with `python` and a helper library that is
# built against its headers. `make test` needs only the system's; the rest come from conda-forge.

CPYTHONS := $(BUILD)/tests/cpython
SYSTEM_PYTHONS := system embedded
CI_PYTHONS := 3.9 3.12 3.14
SOAK_PYTHONS := 3.9 3.10 3.11 3.12 3.13 3.14 3.13t 3.14t 3.9-stripped 3.10-stripped 3.14-stripped \
	3.9.0 3.10.0 3.11.0 3.12.0 3.13.0 3.14.0
FOREIGN_PYTHONS := 3.8 3.15 pypy
SYSTEM_PYTHON ?= /usr/bin/python3
MICROMAMBA ?= micromamba

conda_package = $(if $(filter pypy,$(1)),pypy3.9,$(if $(filter %t,$(1)),python-freethreading=$(1:t=),python=$(1)))
python_folders = $(1:%=$(CPYTHONS)/%/helper.so)
python_variable = $$($(1) -c 'import sysconfig; print(sysconfig.get_config_var("$(2)"))')

$(VENVS)/cpython-%/.ready:
	$(call say,CONDA,$(@D))
	$(Q)rm -rf $(@D)
	$(Q)$(MICROMAMBA) create --quiet --yes --prefix $(abspath $(@D)) --override-channels \
		--channel conda-forge $(call conda_package,$*) >/dev/null
	$(Q)touch $@

$(CPYTHONS)/system/python:
	$(call say,LINK,$@)
	$(Q)ln -sf $(SYSTEM_PYTHON) $@

$(CPYTHONS)/embedded/python: tests/cpython/programs/embed.c
	$(call say,CC,$@)
	$(Q)$(CC) $(WARNINGS) $(CFLAGS) -isystem $(call python_variable,$(SYSTEM_PYTHON),INCLUDEPY) $< \
		-lpython$(call python_variable,$(SYSTEM_PYTHON),LDVERSION) -o $@

$(CPYTHONS)/%-stripped/python: $(VENVS)/cpython-%/.ready
	$(call say,STRIP,$@)
	$(Q)strip $(<D)/bin/python -o $@

$(CPYTHONS)/%/python: $(VENVS)/cpython-%/.ready
	$(call say,LINK,$@)
	$(Q)ln -sf $(abspath $(<D))/bin/$(if $(filter pypy,$*),pypy3,python) $@

HELPER_SOURCES := tests/cpython/programs/helper.c daemon/unwinder/python_lines.c \
	daemon/unwinder/python_versions.c
$(CPYTHONS)/%/helper.so: $(HELPER_SOURCES) bpf/python.h bpf/python_walk.h | $(CPYTHONS)/%/python
	$(call say,CC,$@)
	$(Q)headers=$(call python_variable,$(@D)/python,INCLUDEPY) && $(CC) -std=gnu11 -I. $(WARNINGS) \
		$(CFLAGS) -isystem $$headers -isystem $$headers/internal -fPIC -shared $(HELPER_SOURCES) -o $@

TEST_PROGRAMS += $(call python_folders,$(SYSTEM_PYTHONS))
SUITES += test-cpython
SOAKS += soak-cpython
.PHONY: test-cpython test-cpython-versions soak-cpython
test-cpython: all $(call python_folders,$(SYSTEM_PYTHONS)) $(USER_PROGRAMS) $(VENVS)/core/.ready
	$(Q)$(call pytest,core,cpython,tests/cpython -m 'not soak')

test-cpython-versions: all $(call python_folders,$(CI_PYTHONS)) $(VENVS)/core/.ready
	$(Q)DFTRACER_PYTHONS='$(CI_PYTHONS)' $(call pytest,core,$@,tests/cpython -m each_python)

soak-cpython: all $(call python_folders,$(SOAK_PYTHONS)) $(FOREIGN_PYTHONS:%=$(CPYTHONS)/%/python) \
		$(VENVS)/core/.ready
	$(Q)DFTRACER_PYTHONS='$(SOAK_PYTHONS)' $(call pytest,core,$@,tests/cpython -m 'each_python or soak')

tidy/tests/cpython/programs/%: TIDY_FLAGS = -isystem $(call python_variable,$(SYSTEM_PYTHON),INCLUDEPY)
