# Faults, sizes, containers and the spool. Long forms are marked `soak`.

FAULT_PROGRAMS := $(USER_PROGRAMS) $(addprefix $(BUILD)/tests/,faults/skip_hooks.so regions/puppet)
TEST_PROGRAMS += $(addprefix $(BUILD)/tests/faults/,load skip_hooks.so)

$(BUILD)/tests/faults/load: tests/faults/programs/load.c
	$(call say,CC,$@)
	$(Q)$(CC) $(PROJECT_FLAGS) $(WARNINGS) $(CFLAGS) -pthread -static $< -o $@

$(BUILD)/tests/faults/skip_hooks.so: tests/faults/programs/skip_hooks.c
	$(call say,CC,$@)
	$(Q)$(CC) $(PROJECT_FLAGS) $(WARNINGS) $(CFLAGS) -shared -fPIC $< -o $@

SUITES += test-faults
SOAKS += soak-faults
.PHONY: test-faults soak-faults
test-faults: all $(WORKLOADS) $(FAULT_PROGRAMS) $(VENVS)/core/.ready
	$(Q)$(call pytest,core,faults,tests/faults -m 'not soak')

soak-faults: all $(WORKLOADS) $(FAULT_PROGRAMS) $(VENVS)/core/.ready $(VENVS)/inspect/.ready
	$(Q)$(call pytest,core,soak-faults,tests/faults -m soak --timeout 900 -rP)

# The daemon and its agents, instrumented. Private daemons and agents have no stderr, so reports go
# to files; gcc's UBSan obeys log_path beside ASan only when both are linked statically.
SANITIZERS_asan := address,undefined
SANITIZERS_tsan := thread
SANITIZED_TESTS := tests/integration tests/faults tests/flight --ignore tests/faults/test_sizes.py

SOAKS += soak-asan soak-tsan
.PHONY: soak-asan soak-tsan
soak-asan soak-tsan: soak-%: all $(WORKLOADS) $(FAULT_PROGRAMS) $(VENVS)/core/.ready
	$(Q)$(MAKE) -j$(JOBS) BUILD=$(BUILD)/$* SANITIZE=$(SANITIZERS_$*) $(BUILD)/$*/bin/dftracerd \
		LDFLAGS='-static-libasan -static-libubsan -static-libtsan'
	$(Q)ln -sf ../../bin/dftracer-ctl $(BUILD)/$*/bin/
	$(Q)DFTRACER_TEST_BIN=$(abspath $(BUILD)/$*/bin) tests/faults/sanitized.sh \
		env $(call pytest,core,soak-$*,$(SANITIZED_TESTS) -m 'not soak')
