TEST_PROGRAMS += $(BUILD)/tests/worker/driver

$(BUILD)/tests/worker/driver: $(BUILD)/tests/worker/driver.o $(LIBRARY)
	@$(LINK) -o $@ $^ $(LIBS)
