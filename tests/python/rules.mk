SUITES += test-python
.PHONY: test-python
test-python: all $(BUILD)/python/.ready $(VENVS)/torch/.ready $(VENVS)/inspect/.ready
	$(Q)$(call pytest,torch,python,tests/python -m 'not soak')

SOAKS += soak-python
.PHONY: soak-python
soak-python: all $(BUILD)/python/.ready $(VENVS)/torch/.ready
	$(Q)$(call pytest,torch,$@,tests/python -m soak)

# The oldest PyTorch that we claim, the newest that there is, and one that the hooks must leave alone.
PYTORCH_TESTS := $(addprefix tests/python/test_,markers.py dynamo.py harmless.py)
SOAKS += soak-torch-oldest soak-torch-newest soak-torch-unsupported
.PHONY: soak-torch-oldest soak-torch-newest soak-torch-unsupported
soak-torch-oldest: all $(BUILD)/python/.ready $(VENVS)/torch-oldest/.ready
	$(Q)$(call pytest,torch-oldest,$@,$(PYTORCH_TESTS))

soak-torch-newest: all $(BUILD)/python/.ready $(VENVS)/torch-newest/.ready
	$(Q)$(VENVS)/torch-newest/bin/python -m pip install --quiet --disable-pip-version-check \
		--no-compile --upgrade torch
	$(Q)$(call pytest,torch-newest,$@,$(PYTORCH_TESTS))

soak-torch-unsupported: all $(BUILD)/python/.ready $(VENVS)/torch-unsupported/.ready
	$(Q)$(call pytest,torch-unsupported,$@,tests/python/test_harmless.py)

BENCHES += bench-python
.PHONY: bench-python
bench-python: all $(BUILD)/python/.ready $(VENVS)/torch/.ready $(VENVS)/upstream/.ready
	$(Q)$(call bench,$(VENVS)/torch/bin/python,python_bench.py)
