TEST_PROGRAMS += $(BUILD)/tests/properties/expose

$(BUILD)/tests/properties/expose: $(BUILD)/tests/properties/expose.o $(LIBRARY)
	@$(LINK) -o $@ $^ $(LIBS)
