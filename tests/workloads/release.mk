TEST_PROGRAMS += $(WORKLOADS)/release.so

$(WORKLOADS)/release.so: tests/workloads/libraries/release.c
	@mkdir -p $(@D)
	@echo "CC $@"
	@$(CC) $(WORKLOAD_FLAGS) -shared -fPIC -o $@ $<
