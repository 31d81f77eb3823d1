# `make` builds everything under build/. Each folder's rules.mk adds to the lists below.
# V=1 shows commands, WERROR=1 makes warnings errors, SANITIZE=address,undefined instruments.

VERSION := 0.1.0
BUILD ?= build
VENVS ?= $(BUILD)/venvs
PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
PYTHON ?= python3
CLANG ?= clang

CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wno-format-nonliteral $(if $(WERROR),-Werror)
PROJECT_FLAGS := -std=gnu11 -D_GNU_SOURCE -DDFTRACERD_VERSION='"$(VERSION)"' -I. -Ilib/include \
	-isystem $(BUILD)/generated
COMPILE = $(CC) $(PROJECT_FLAGS) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) -MD -MP
JOBS := $(shell nproc)

Q := $(if $(V),,@)
say = $(if $(V),,@printf '  %-7s %s\n' '$(1)' '$(2)';) mkdir -p $(@D)

# Telling cache from storage takes a disk.
ON_DISK = $(if $(filter tmpfs,$(shell stat -fc %T $${TMPDIR:-/tmp})),TMPDIR=/var/tmp)

# $(call pytest,VENV,SUITE,ARGUMENTS) runs one suite and leaves its counts for `make test`.
pytest = $(ON_DISK) DFTRACER_BUILD=$(abspath $(BUILD)) DFTRACER_VENVS=$(abspath $(VENVS)) \
	$(VENVS)/$(1)/bin/python -m pytest --junitxml=$(BUILD)/results/$(2).xml $(3) $(PYTEST_FLAGS)

PRODUCTS :=      # built by `make`
INSTALLS :=      # targets behind `make install`
INSTALLED :=     # what they install, without DESTDIR, for `make uninstall`
TEST_PROGRAMS := # built before any suite
SUITES :=        # targets behind `make test`
SOAKS :=         # targets behind `make soak`
BENCHES :=       # targets behind `make bench`
LINTS :=         # targets behind `make lint`

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all install uninstall test-programs ci-prerequisites test soak bench lint clean

include $(wildcard bpf/rules.mk daemon/rules.mk cli/rules.mk lib/rules.mk lib/markers/rules.mk \
	lib/wrappers/rules.mk lib/python/rules.mk packaging/rules.mk tests/rules.mk tests/*/rules.mk)

all: $(PRODUCTS)

install: $(INSTALLS)

uninstall:
	$(Q)rm -f $(addprefix $(DESTDIR),$(INSTALLED))

test-programs: deps-build deps-test
	$(Q)$(MAKE) -j$(JOBS) all $(TEST_PROGRAMS)

# Downloads first, so that they overlap the build. Two makes may then run in one tree.
ci-prerequisites:
	$(Q)$(MAKE) -k -j$$(($(JOBS) + 2)) $(addprefix $(VENVS)/,torch/.ready inspect/.executorch) \
		$(VM)/root.img all $(TEST_PROGRAMS) wheel $(VM)/linux-$(VM_KERNEL)/vmlinuz \
		$(patsubst %,$(VENVS)/%/.ready,core upstream pytest lint mypy) $(ROOTS)/debian-13.tar \
		$(call python_folders,$(CI_PYTHONS)) $(DIST)

# What several suites need is made first, and the longest begin first. MORE_SUITES share one lane.
LANES ?= 3
LONG_SUITES := $(addprefix test-,python inspect-offline inspect-recorded faults tracer service regions)
test: test-programs
	$(Q)rm -rf $(BUILD)/results
	$(Q)$(MAKE) -j$(JOBS) $(INSPECT_TEST_NEEDS) $(VENVS)/torch/.ready
	$(Q)MAKE=$(MAKE) $(PYTHON) tests/run_suites.py $(LANES) '$(MORE_SUITES)' $(LONG_SUITES) \
		$(filter-out $(LONG_SUITES),$(SUITES)); $(PYTHON) tests/count_results.py $(BUILD)/results $$?

soak: test-programs
	$(Q)$(MAKE) -k -j1 $(SOAKS)

bench: deps-bench test-programs
	$(Q)rm -f $(GOALS)
	$(Q)$(MAKE) -k -j1 $(BENCHES); status=$$?; echo; cat $(GOALS); exit $$status

lint: deps-build deps-test deps-lint
	$(Q)$(MAKE) -k -j$(JOBS) $(LINTS)

clean:
	rm -rf $(BUILD)

# `make deps-NAME` installs what is missing of packaging/deps/NAME*.apt.
deps-%:
	$(Q)packaging/install-deps.sh $*

# $(VENVS)/NAME holds the Python packages of packaging/deps/NAME.pip.
$(VENVS)/%/.ready: packaging/deps/%.pip
	$(call say,VENV,$(@D))
	$(Q)$(PYTHON) -m venv $(@D)
	$(Q)$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --no-compile -r $<
	$(Q)touch $@

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
