.PHONY: test-javas
test-javas: ## the tests of Java on OpenJDK 11, 17, 21 and 25, with each collector
	JAVAS="11 17 21 25" JAVA_COLLECTORS="G1 Parallel Z" $(SUBMAKE) test TESTS='$(wildcard tests/runtimes/test_java*.py)'

.PHONY: test-pythons
test-pythons: ## the tests of Python on each version, with and without the GIL
	PYTHONS="debian 3.9 3.10 3.12 3.13 3.13t 3.14 3.14t 3.15" \
		$(SUBMAKE) test TESTS='$(wildcard tests/runtimes/test_python*.py)'

.PHONY: python-layouts
python-layouts: ## write the table of CPython's offsets again, from conda-forge's headers
	headers=$$(cd tests && $(PYTHON) -B -m runtimes.pythons) && \
		exporter/runtimes/python/python_layouts.sh $$headers >build/python_layouts.h
	mv build/python_layouts.h exporter/runtimes/python/

TEST_PROGRAMS += $(WORKLOADS)/Scenes.class $(WORKLOADS)/Compile.class $(BUILD)/tests/runtimes/lines

$(BUILD)/tests/runtimes/lines: $(BUILD)/tests/runtimes/lines.o $(LIBRARY)
	@$(LINK) -o $@ $^ $(LIBS)

$(WORKLOADS)/%.class: tests/runtimes/%.java
	@echo "JAVAC $<"
	@javac --release 11 -d $(@D) $<

# CPython inside a program that exports nothing. The second's linker also drops what is unused.
STATIC_PYTHONS := $(addprefix $(WORKLOADS)/static_python,-whole -trimmed)
TEST_PROGRAMS += $(STATIC_PYTHONS)
$(WORKLOADS)/static_python-trimmed: WORKLOAD_FLAGS += -Wl,--gc-sections

$(STATIC_PYTHONS): tests/runtimes/static_python.c
	@echo "CC $@"
	@$(CC) $(WORKLOAD_FLAGS) -no-pie -Wl,--strip-debug -o $@ $< \
		$(firstword $(wildcard /usr/lib/python3*/config-*/libpython3.*[0-9].a)) -lexpat -lz -lm
