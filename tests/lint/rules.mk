LINTS += lint-dependencies

.PHONY: lint-dependencies
lint-dependencies:
	$(Q)$(PYTHON) tests/lint/dependencies.py tests/lint/dependencies.txt

LINTS += lint-links

.PHONY: lint-links
lint-links:
	$(Q)$(PYTHON) tests/lint/links.py .
