PYTHON_VERSIONS := 3.9 3.10 3.11 3.12 3.13

.PHONY: python-layouts
python-layouts: ## write the table of CPython's offsets again, from conda-forge's headers
	tests/runtimes/fetch_python.sh $(PYTHON_VERSIONS)
	exporter/runtimes/python_layouts.sh \
		$(foreach v,$(PYTHON_VERSIONS),build/pythons/$(v)/include/python$(v)) >build/python_layouts.h
	mv build/python_layouts.h exporter/runtimes/
