# Jobs with a planted cause, and what `why` says of them. PLANTED_FLAGS go to suite.py.

PLANTED := $(BUILD)/tests/planted
PLANTED_PROGRAMS := $(addprefix $(PLANTED)/,slowfs simulation ranks)
TEST_PROGRAMS += $(PLANTED_PROGRAMS)

$(PLANTED)/slowfs: tests/planted/slowfs.c
$(PLANTED)/slowfs: PLANTED_LIBS = $(shell pkg-config --cflags --libs fuse3)
$(PLANTED)/simulation: tests/planted/jobs/simulation.c tests/planted/jobs/stopwatch.h
$(PLANTED)/ranks: tests/planted/jobs/ranks.c tests/planted/jobs/stopwatch.h
$(PLANTED)/ranks: PLANTED_LIBS = $(shell pkg-config --cflags mpich) -lmpich
$(PLANTED_PROGRAMS):
	$(call say,CC,$@)
	$(Q)$(CC) $(PROJECT_FLAGS) $(WARNINGS) $(CFLAGS) -pthread $(filter %.c,$^) $(PLANTED_LIBS) -o $@
tidy/tests/planted/slowfs.c: TIDY_FLAGS = $(shell pkg-config --cflags fuse3)
tidy/tests/planted/jobs/ranks.c: TIDY_FLAGS += $(MPI_HEADERS)

# It borrows the PyTorch of the torch environment, which is too large to install twice.
$(VENVS)/planted/.ready: packaging/deps/planted.pip $(VENVS)/torch/.ready
	$(call say,VENV,$(@D))
	$(Q)$(PYTHON) -m venv $(@D)
	$(Q)echo $(abspath $(VENVS))/torch/lib/python*/site-packages >"$$(echo $(@D)/lib/python*/site-packages)/torch.pth"
	$(Q)$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --no-compile -r $<
	$(Q)HF_HOME=$(@D)/models $(@D)/bin/python -c 'import huggingface_hub as hub; \
		hub.snapshot_download("distilbert/distilgpt2", allow_patterns=["*.json", "*.txt", "model.safetensors"])'
	$(Q)touch $@

SUITES += test-planted
SOAKS += soak-mapped soak-planted
.PHONY: soak-mapped test-planted soak-planted
test-planted: all $(PLANTED_PROGRAMS) $(VENVS)/core/.ready $(VENVS)/inspect/.ready
	$(Q)$(call pytest,core,planted,tests/planted -m 'not soak')

soak-mapped: all wheel $(PLANTED)/slowfs $(addprefix $(VENVS)/,core/.ready inspect/.ready planted/.ready)
	$(Q)$(call pytest,core,mapped,tests/planted/test_mapped_loaders.py -rP)

soak-planted: all guest $(PLANTED_PROGRAMS) $(addprefix $(VENVS)/,core/.ready inspect/.ready planted/.ready)
	$(Q)rm -rf $(BUILD)/planted
	$(Q)$(ON_DISK) DFTRACER_BUILD=$(abspath $(BUILD)) DFTRACER_VENVS=$(abspath $(VENVS)) PYTHONPATH=tests:tests/vm \
		$(VENVS)/core/bin/python tests/planted/suite.py $(BUILD)/planted --page docs/why-evidence.md $(PLANTED_FLAGS)
