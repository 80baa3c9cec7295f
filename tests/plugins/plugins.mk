TEST_PROGRAMS += build/plugins/scripted.so

build/plugins/%.so: tests/plugins/%.c collectors/include/cpulens/collector.h
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) $(WORKLOAD_FLAGS) -Icollectors/include -shared -fPIC -o $@ $<
