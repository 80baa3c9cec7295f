CAUSE_PROGRAMS := busy chain lonely
TEST_PROGRAMS += $(addprefix $(WORKLOADS)/causes/,$(CAUSE_PROGRAMS))

$(WORKLOADS)/causes/%: tests/causes/%.c $(wildcard tests/causes/*.h) tests/workloads/workload.h
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) $(WORKLOAD_FLAGS) -o $@ $<
