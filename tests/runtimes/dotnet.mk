.PHONY: test-dotnets
test-dotnets: ## the tests of .NET on 6, 8, 9 and 10
	DOTNETS="6 8 9 10" $(SUBMAKE) test TESTS=tests/runtimes/test_dotnet.py

TEST_PROGRAMS += $(BUILD)/tests/runtimes/assembly_names

$(BUILD)/tests/runtimes/assembly_names: $(BUILD)/tests/runtimes/assembly_names.o $(LIBRARY)
	@$(LINK) -o $@ $^ $(LIBS)
