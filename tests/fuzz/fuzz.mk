# One program holds every fuzz target. Only the parsers are instrumented: all else that they need
# comes from the ordinary library. It has sanitizers of its own, so SANITIZE leaves it out.

FUZZER := build/fuzz/fuzzer
FUZZED := $(wildcard tests/fuzz/*.c exporter/unwind/*.c exporter/cgroups/*.c exporter/runtimes/*/*.c) \
	exporter/base/elf_file.c exporter/base/instant.c exporter/base/units.c collectors/cgroup.c collectors/cpu.c \
	$(addprefix exporter/config/,arguments.c flags.c json.c layer.c) exporter/daemon/refine.c \
	exporter/model/function_filter.c exporter/model/id.c exporter/stacks/program_labels.c \
	exporter/query/filter.c exporter/query/request.c exporter/sources/host/host_times.c \
	$(addprefix exporter/sources/pmu/,events.c topology.c) exporter/sources/offcpu/verdicts/rules.c \
	$(addprefix exporter/web/,accept.c browser.c document.c hosts.c listen.c network.c \
		passwords.c settings.c tls.c tls_priority.c) \
	$(addprefix exporter/worker/,message.c worker.c) \
	$(addprefix exporter/symbolize/,binary.c debug_files.c demangle.c dwarf_index.c \
		exits_method.c functions_method.c kallsyms.c loaded_code.c plt.c symbolize.c symbols.c) \
	$(wildcard exporter/runtimes/*.c) \
	$(addprefix exporter/sinks/store/,alerts.c block_reader.c dictionary.c directory.c \
		events.c merger.c samples.c table.c traced.c window_reader.c) \
	$(addprefix exporter/sinks/otlp/,headers.c position.c reply.c)
# Calls of these go to the targets' own __wrap_ functions.
FUZZ_WRAPPED := bpf_prog_get_next_id file_set_read sqlite3_column_int64 ZSTD_decompressDCtx
FUZZ_FLAGS := -O1 -gline-tables-only -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all \
	-fno-sanitize-coverage=stack-depth

# These check a bound at each byte, and tracing so many comparisons would halve their speed.
build/fuzz/exporter/unwind/%.o: FUZZ_FLAGS += -fno-sanitize-coverage=trace-cmp

TEST_PROGRAMS += $(if $(SANITIZE),,$(FUZZER))

.PHONY: fuzz
fuzz: ## fuzz each parser, or those in TARGETS, for FUZZ_SECONDS each
	@packaging/install-dependencies.sh build test
	@$(SUBMAKE) $(FUZZER)
	cd tests && $(PYTHON) -B -m fuzz.fuzzer $(or $(FUZZ_SECONDS),60) $(TARGETS)

# Clang takes a lock that is held by a cleanup attribute for an unused variable.
build/fuzz/%.o: %.c | $(GENERATED)
	@mkdir -p $(@D)
	@echo "CC $< for fuzzing"
	@$(CLANG) $(C_FLAGS) $(FUZZ_FLAGS) -Wno-unused-variable -MD -MP -c -o $@ $<

# At a fixed address, since Clang 14's ASan can collide with a program that is placed at random.
$(FUZZER): $(FUZZED:%.c=build/fuzz/%.o) $(LIBRARY)
	@echo "LINK $@"
	@$(CLANG) $(FUZZ_FLAGS) -fuse-ld=lld -no-pie -rdynamic -Wl,--as-needed \
		$(FUZZ_WRAPPED:%=-Wl,--wrap=%) -o $@ $^ $(LIBS)

-include $(wildcard $(FUZZED:%.c=build/fuzz/%.d))
