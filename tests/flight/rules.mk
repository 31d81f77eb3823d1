# The flight recorder. tests/inspect reads its dumps, and tests/vm has OOM and Slurm.
SUITES += test-flight
SOAKS += soak-flight
.PHONY: test-flight soak-flight
test-flight: all $(WORKLOADS) $(USER_PROGRAMS) $(VENVS)/core/.ready
	$(Q)$(call pytest,core,flight,tests/flight -m 'not soak')

soak-flight: all $(WORKLOADS) $(USER_PROGRAMS) $(VENVS)/core/.ready
	$(Q)$(call pytest,core,soak-flight,tests/flight -m soak --timeout 900 -rP)

BENCHES += bench-flight
.PHONY: bench-flight
bench-flight: all $(BENCH_PROGRAMS) $(BUILD)/python/.ready $(VENVS)/torch/.ready
	$(Q)$(call bench,$(VENVS)/torch/bin/python,flight_recorder.py)
