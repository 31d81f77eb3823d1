# The tracer's own tests, and lint for the whole tree.

WORKLOAD_SOURCES := $(wildcard tests/workloads/*.c)
WORKLOADS := $(WORKLOAD_SOURCES:tests/workloads/%.c=$(BUILD)/tests/workloads/%)
UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/tests/unit/%,$(wildcard tests/unit/*.c))
TEST_PROGRAMS += $(WORKLOADS) $(UNIT_TESTS)

# Static, which preloading cannot see; and no loader adds calls of its own.
$(WORKLOADS): $(BUILD)/tests/workloads/%: tests/workloads/%.c $(wildcard tests/workloads/*.h)
	$(call say,CC,$@)
	$(Q)$(CC) $(PROJECT_FLAGS) $(WARNINGS) $(CFLAGS) -pthread -static $< $(if $(filter uring floods,$*),-luring) -o $@

UNIT_SOURCES := $(wildcard lib/base/*.c) daemon/pfw/json.c daemon/pfw/digits.c \
	daemon/capture/app_name.c daemon/kernel/syscalls.c lib/protocol/message.c
$(UNIT_TESTS): $(BUILD)/tests/unit/%: tests/unit/%.c $(UNIT_SOURCES) $(wildcard daemon/*/*.h lib/*/*.h bpf/*.h)
	$(call say,CC,$@)
	$(Q)$(CC) $(PROJECT_FLAGS) $(WARNINGS) -O1 -g -fsanitize=address,undefined \
		-fno-sanitize-recover=all $< $(UNIT_SOURCES) $(UNIT_EXTRAS) -lyaml -lm -o $@
$(BUILD)/tests/unit/lustre: daemon/agent/lustre.c
$(BUILD)/tests/unit/lustre: UNIT_EXTRAS = daemon/agent/lustre.c -ljansson

# What the fixtures of support/fixtures.py run.
USER_PROGRAMS := $(addprefix $(BUILD)/tests/,service/puppet service/gatefs faults/load regions/puppet-static)

SUITES += test-tracer
.PHONY: test-tracer lint-format lint-python lint-shell
test-tracer: all $(WORKLOADS) $(UNIT_TESTS) $(VENVS)/core/.ready
	$(Q)$(call pytest,core,tracer,tests/unit tests/integration)

SOURCE_FOLDERS := bpf daemon lib cli tests packaging docs
sources = $(shell find $(SOURCE_FOLDERS) -name '$(1)' -not -path '*/build/*')
# These need headers that only PyTorch's environment has.
UNTIDIED := $(addprefix tests/python/programs/,itt_ranges.c nvtx_ranges.c)
TIDY_TARGETS := $(addprefix tidy/,$(filter-out $(UNTIDIED),$(call sources,*.c) $(call sources,*.cpp)))
LINTS += lint-format lint-python lint-shell $(TIDY_TARGETS)

lint-format:
	$(Q)clang-format --dry-run --Werror $(foreach kind,*.c *.h *.cpp *.hpp,$(call sources,$(kind)))

lint-python: $(VENVS)/lint/.ready
	$(Q)$(VENVS)/lint/bin/ruff check --quiet --no-cache $(SOURCE_FOLDERS)
	$(Q)$(VENVS)/lint/bin/ruff format --quiet --no-cache --diff $(SOURCE_FOLDERS)

lint-shell:
	$(Q)shellcheck .ci/run $(call sources,*.sh) $(call sources,*.bash)

MPI_HEADERS = $(patsubst -I%,-isystem %,$(shell pkg-config --cflags-only-I mpich))

# A folder's rules add to TIDY_FLAGS what its files need, for all or for one `tidy/FILE`.
.PHONY: $(TIDY_TARGETS)
$(addprefix tidy/,$(wildcard bpf/*.bpf.c)) tidy/tests/bench/yardstick.bpf.c: TIDY_BASE = $(BPF_FLAGS) $(call bpf_defines,x86,modern)
$(USES_GENERATED:%=tidy/%): $(DAEMON_GENERATED)
TIDY_BASE = $(if $(filter %.cpp,$@),$(filter-out -std=%,$(PROJECT_FLAGS)),$(PROJECT_FLAGS))
$(TIDY_TARGETS): tidy/%:
	$(Q)words=$$(clang-tidy --quiet $* -- $(TIDY_BASE) $(TIDY_FLAGS) \
		-Xclang -analyzer-config -Xclang max-nodes=$(TIDY_NODES) 2>&1) || { echo "$$words"; exit 1; }

# How far the analyzer follows each function's paths. Its own default takes ten times as long.
TIDY_NODES ?= 15000
SOAKS += soak-lint
.PHONY: soak-lint
soak-lint:
	$(Q)$(MAKE) lint TIDY_NODES=225000
