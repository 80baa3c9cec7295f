TEST_PROGRAMS += $(BUILD)/tests/store/driver

$(BUILD)/tests/store/driver: $(BUILD)/tests/store/driver.o $(LIBRARY)
	@$(LINK) -o $@ $^ $(LIBS)

# The tests read pprof's format with protobuf-c, which has no code in common with the writer.
GENERATED += $(BUILD)/tests/store/pprof.pb-c.h
$(BUILD)/tests/unit/test_pull.o: $(BUILD)/tests/store/pprof.pb-c.h
$(BUILD)/tests/unit/test_pull: $(BUILD)/tests/store/pprof.pb-c.o
