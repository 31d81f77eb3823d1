# `make bench`. Each benchmark adds its goals to one table, which is printed at the end.

BENCH := $(BUILD)/tests/bench
BENCH_PROGRAMS := $(addprefix $(BENCH)/,fault_loop fill_ring io_loop lend_hooks.so switches yardstick yardstick.bpf.o)
GOALS := $(BUILD)/goals.txt
TEST_PROGRAMS += $(BENCH_PROGRAMS)
BENCHES += bench-mapped bench-tracer bench-daemon bench-waits bench-summary

# $(call bench,PYTHON,SCRIPT AND ARGUMENTS)
bench = $(ON_DISK) DFTRACER_BUILD=$(abspath $(BUILD)) DFTRACER_VENVS=$(abspath $(VENVS)) \
	PYTHONPATH=$(abspath tests) $(1) tests/bench/$(2)

$(BENCH)/fault_loop $(BENCH)/fill_ring $(BENCH)/io_loop $(BENCH)/switches $(BENCH)/yardstick: $(BENCH)/%: tests/bench/%.c
	$(call say,CC,$@)
	$(Q)$(CC) $(PROJECT_FLAGS) $(WARNINGS) $(CFLAGS) -pthread $< -Wl,--as-needed -luring -lbpf -o $@

$(BENCH)/lend_hooks.so: tests/bench/lend_hooks.c
	$(call say,CC,$@)
	$(Q)$(CC) $(PROJECT_FLAGS) $(WARNINGS) $(CFLAGS) -shared -fPIC $< -lbpf -ldl -o $@

$(BENCH)/yardstick.bpf.o: tests/bench/yardstick.bpf.c bpf/core/access.bpf.h bpf/core/kernel.h
	$(call say,BPF,$@)
	$(Q)$(CLANG) $(BPF_FLAGS) $(WARNINGS) $(call bpf_defines,$(BPF_ARCH),modern) $(shell pkg-config --cflags libbpf) -c $< -o $@

.PHONY: bench-mapped bench-tracer bench-daemon bench-waits bench-summary
bench-tracer: all $(BENCH_PROGRAMS) $(VENVS)/upstream/.ready
	$(Q)$(call bench,$(PYTHON),syscalls.py) $(TRACER_BENCH_FLAGS)

BENCHES += bench-bystanders bench-uring bench-profile bench-training bench-whole-runs
.PHONY: bench-bystanders bench-uring bench-profile bench-training bench-whole-runs
bench-bystanders: all $(BENCH_PROGRAMS)
	$(Q)$(call bench,$(PYTHON),syscalls.py) bystanders

bench-uring: all $(BENCH_PROGRAMS)
	$(Q)$(call bench,$(PYTHON),syscalls.py) io_uring

bench-profile: all $(BENCH_PROGRAMS)
	$(Q)$(call bench,$(PYTHON),hook_profile.py)

bench-training: all $(BENCH_PROGRAMS) $(BUILD)/python/.ready $(VENVS)/torch/.ready
	$(Q)$(call bench,$(VENVS)/torch/bin/python,training.py) $(TRAINING_BENCH_FLAGS)

bench-whole-runs: all $(BENCH_PROGRAMS) $(VENVS)/upstream/.ready
	$(Q)$(call bench,$(PYTHON),syscalls.py) layers whole_runs --rounds 32

bench-mapped: all $(BENCH_PROGRAMS)
	$(Q)$(call bench,$(PYTHON),mapped.py)

bench-daemon: all $(BENCH_PROGRAMS)
	$(Q)$(call bench,$(PYTHON),daemon.py)

BENCHES += bench-drain
.PHONY: bench-drain
bench-drain: all $(BENCH_PROGRAMS) $(VENVS)/upstream/.ready
	$(Q)$(call bench,$(PYTHON),drain.py) $(DRAIN_BENCH_FLAGS)

bench-waits: all $(BENCH_PROGRAMS) $(BUILD)/python/.ready $(VENVS)/torch/.ready $(VENVS)/py-spy/.ready
	$(Q)$(call bench,$(VENVS)/torch/bin/python,waits.py) $(WAITS_BENCH_FLAGS)

bench-summary: all $(BENCH_PROGRAMS) $(BUILD)/python/.ready $(VENVS)/torch/.ready
	$(Q)$(call bench,$(VENVS)/torch/bin/python,summary.py) $(SUMMARY_BENCH_FLAGS)

BENCHES += bench-site
.PHONY: bench-site
bench-site: all
	$(Q)$(call bench,$(PYTHON),site_jobs.py)

BENCHES += bench-start-up bench-sums
.PHONY: bench-start-up bench-sums
bench-start-up: all
	$(Q)$(call bench,$(PYTHON),start_up.py)

bench-sums: all $(BENCH_PROGRAMS)
	$(Q)$(call bench,$(PYTHON),sums.py) $(SUMS_BENCH_FLAGS)
