TEST_PROGRAMS += $(patsubst %,build/plugins/%.so,scripted abi1 cpu_twin cgroup_twin)

PLUGIN_HEADER := collectors/include/cpulens/collector.h

build/plugins/%.so: tests/plugins/%.c $(PLUGIN_HEADER)
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) $(WORKLOAD_FLAGS) -Icollectors/include -shared -fPIC -o $@ $<

build/plugins/abi1.so: tests/plugins/abi1/plugin.c tests/plugins/abi1/cpulens/collector.h
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) $(WORKLOAD_FLAGS) -shared -fPIC -o $@ $<

# A built-in collector as a plugin. It and its families are renamed, to run beside the original.
build/plugins/%_twin.so: collectors/%.c $(PLUGIN_HEADER)
	@mkdir -p $(@D)
	@echo "CC $< as a plugin"
	@sed 's/"cpulens_/"twin_/; s/\.name = "$*"/.name = "$*_twin"/' $< >$(@:.so=.c)
	@$(CC) $(WORKLOAD_FLAGS) -Icollectors/include -D$*_collector=cpulens_collector -shared -fPIC \
		-o $@ $(@:.so=.c) $(shell $(PKG_CONFIG) --cflags --libs glib-2.0) -lm
