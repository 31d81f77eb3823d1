# Recorded ring bytes through the daemon's own code, with no kernel. The objects are the fuzzers'.

REPLAY := $(BUILD)/tests/replay
TEST_PROGRAMS += $(REPLAY)/player $(REPLAY)/recorder

$(REPLAY)/player: $(call fuzz_objects,tests/replay/player.c $(FUZZED_SOURCES))
	$(call say,LINK,$@)
	$(Q)$(call link_wrapped,tests/replay/player.c tests/fuzz/no_kernel.c)

$(REPLAY)/recorder: $(call fuzz_objects,tests/replay/recorder.c $(DAEMON_SOURCES))
	$(call say,LINK,$@)
	$(Q)$(call link_wrapped,tests/replay/recorder.c)

$(REPLAY)/family: tests/replay/family.c tests/workloads/expect.h
	$(call say,CC,$@)
	$(Q)$(CC) $(PROJECT_FLAGS) $(WARNINGS) $(CFLAGS) -static $< -o $@

# With the archive, so that its loader looks in no folder of the build. With no region ring, so that
# its regions are on the tape.
$(REPLAY)/job: tests/released/job.c $(REGION_ARCHIVE)
	$(call say,CC,$@)
	$(Q)$(REGION_CC) $< $(REGION_WITHOUT_RING) -o $@

SUITES += test-replay
.PHONY: test-replay replay-fixtures
test-replay: $(REPLAY)/player $(VENVS)/core/.ready
	$(Q)$(call pytest,core,replay,tests/replay)

replay-fixtures: all $(WORKLOADS) $(addprefix $(REPLAY)/,recorder family job)
	$(Q)DFTRACER_BUILD=$(abspath $(BUILD)) PYTHONPATH=tests \
		unshare --mount --uts --net --cgroup $(PYTHON) -m replay.make_fixtures
