LINTS += lint-dependencies

.PHONY: lint-dependencies
lint-dependencies:
	$(Q)$(PYTHON) tests/lint/dependencies.py tests/lint/dependencies.txt
