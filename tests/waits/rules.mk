# The waits layer.
SUITES += test-waits
.PHONY: test-waits
test-waits: all $(WORKLOADS) $(USER_PROGRAMS) $(VENVS)/core/.ready
	$(Q)$(call pytest,core,waits,tests/waits)
