# The references in the manual come from the binary. tests/docs/test_references.py checks them.

.PHONY: docs

docs: $(BUILD)/cpulens ## write the flag and metric references into docs/
	CPULENS_BUILD=$(BUILD) PYTHONPATH=tests $(PYTHON) -B tests/docs/references.py
