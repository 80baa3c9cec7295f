TEST_PROGRAMS += $(BUILD)/tests/store/driver

$(BUILD)/tests/store/driver: $(BUILD)/tests/store/driver.o $(LIBRARY)
	@$(LINK) -o $@ $^ $(LIBS)
