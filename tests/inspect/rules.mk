SUITES += test-inspect-recorded
SUITES += test-inspect-offline
SOAKS += soak-inspect soak-inspect-large soak-inspect-memory
BENCHES += bench-inspect bench-inspect-again bench-jobs
LINTS += lint-inspect

# ExecuTorch borrows the PyTorch of the torch environment, which is too large to install twice.
$(VENVS)/inspect/.executorch: packaging/deps/executorch.pip $(VENVS)/inspect/.ready $(VENVS)/torch/.ready
	$(call say,VENV,$@)
	$(Q)echo $(abspath $(VENVS))/torch/lib/python*/site-packages >"$$(echo $(@D)/lib/python*/site-packages)/torch.pth"
	$(Q)$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --no-compile -r $<
	$(Q)touch $@

INSPECT_TEST_NEEDS = wheel $(addprefix $(VENVS)/,inspect/.executorch core/.ready upstream/.ready)
test_inspect = PYTHONDONTWRITEBYTECODE= PYTHONPATH=$(abspath $(BUILD))/python/site \
	$(call pytest,inspect,$@,tests/inspect -m '$(1)')

.PHONY: test-inspect test-inspect-offline test-inspect-recorded soak-inspect bench-inspect bench-jobs lint-inspect
test-inspect-offline test-inspect-recorded soak-inspect: all $(INSPECT_TEST_NEEDS)
test-inspect: test-inspect-offline test-inspect-recorded

test-inspect-offline:
	$(Q)$(call test_inspect,not soak and not records)

test-inspect-recorded: $(BUILD)/tests/service/gatefs
	$(Q)$(call test_inspect,not soak and records)

soak-inspect: $(BUILD)/tests/planted/slowfs
	$(Q)$(call test_inspect,soak)

# The default tests again, with their small traces taken the way of large ones.
.PHONY: soak-inspect-large
soak-inspect-large: all $(INSPECT_TEST_NEEDS)
	$(Q)export INSPECT_AS_LARGE=1; $(call test_inspect,not soak)

INSPECT_BENCH_NEEDS = $(BUILD)/bin/dftracer-inspect $(VENVS)/inspect/.ready
inspect_bench = PYTHONDONTWRITEBYTECODE= $(call bench,$(VENVS)/inspect/bin/python,$(1)) $(INSPECT_BENCH_FLAGS)

.PHONY: bench-inspect-again soak-inspect-memory
bench-inspect: $(INSPECT_BENCH_NEEDS) $(VENVS)/core/.ready
	$(Q)$(call inspect_bench,inspect_speed.py analyzer)

bench-inspect-again: $(INSPECT_BENCH_NEEDS) $(VENVS)/upstream/.ready
	$(Q)$(call inspect_bench,inspect_speed.py again)

soak-inspect-memory: $(INSPECT_BENCH_NEEDS)
	$(Q)$(call inspect_bench,inspect_memory.py)

bench-jobs: all $(VENVS)/inspect/.ready
	$(Q)PYTHONDONTWRITEBYTECODE= $(call bench,$(VENVS)/inspect/bin/python,many_jobs.py) \
		$(BUILD)/bin/dftracer-inspect $(JOBS_BENCH_FLAGS)

lint-inspect: $(VENVS)/inspect/.ready
	$(Q)$(VENVS)/inspect/bin/mypy --config-file tests/inspect/mypy.ini --cache-dir $(BUILD)/mypy-inspect

tidy/tests/inspect/programs/interleave.c: TIDY_FLAGS += $(MPI_HEADERS)
tidy/tests/inspect/programs/parallel_io.c: TIDY_FLAGS += \
	$(patsubst -I%,-isystem %,$(shell pkg-config --cflags-only-I hdf5-mpich))
