# Tests, benchmarks and linters. A tests/*/*.mk adds programs to TEST_PROGRAMS or BENCH_PROGRAMS.

UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/test_*.c))
UNIT_SUPPORT := $(patsubst %.c,$(BUILD)/%.o,$(filter-out tests/unit/test_%,$(wildcard tests/unit/*.c)))
BENCH_PROGRAMS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/benchmarks/*.c))

# Workloads are what the tests measure, so they are built once, and never with sanitizers.
WORKLOADS := build/workloads
WORKLOAD_FLAGS = -std=gnu17 -D_GNU_SOURCE -O2 -g -pthread $(WARNINGS)
TEST_PROGRAMS := $(UNIT_TESTS) $(patsubst tests/%.c,build/%,$(wildcard tests/workloads/*.c)) \
	$(WORKLOADS)/delays

include $(wildcard tests/*/*.mk)

# From 1.24, Go builds its tools when they are first used, which takes longer than a test allows.
TEST_PROGRAMS += go-tools
go-tools:
	@$(GO) tool -n pprof >/dev/null

.PHONY: go-tools test test-programs bench bench-programs lint format

test: ## install what is missing and run the tests; TESTS holds pytest's arguments
	@packaging/install-dependencies.sh build test
	@$(SUBMAKE) test-programs
	CPULENS_BUILD=$(BUILD) $(PYTHON) -B -m pytest -c tests/pytest.ini \
		--junitxml=$(BUILD)/$(or $(REPORT),tests).xml $(or $(TESTS),tests)

bench: ## run the benchmarks, on an otherwise idle machine; TESTS holds pytest's arguments
	@packaging/install-dependencies.sh build test bench
	@$(SUBMAKE) test-programs bench-programs
	CPULENS_BUILD=$(BUILD) $(PYTHON) -B -m pytest -c tests/pytest.ini -s \
		-o python_files='bench_*.py' -o python_functions='bench_*' $(or $(TESTS),tests/benchmarks)

test-programs: all $(TEST_PROGRAMS)
bench-programs: all $(BENCH_PROGRAMS)

$(BUILD)/tests/unit/test_%: $(BUILD)/tests/unit/test_%.o $(UNIT_SUPPORT) $(LIBRARY)
	@$(LINK) -o $@ $^ $(LIBS) -lcmocka -lz

$(BUILD)/tests/benchmarks/%: $(BUILD)/tests/benchmarks/%.o $(LIBRARY)
	@$(LINK) -o $@ $^ $(LIBS)

$(WORKLOADS)/%: tests/workloads/%.c $(wildcard tests/workloads/*.h)
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) $(WORKLOAD_FLAGS) -o $@ $<

$(WORKLOADS)/%: tests/workloads/%.cc tests/workloads/workload.h
	@mkdir -p $(@D)
	@echo "CXX $<"
	@$(CXX) -std=gnu++17 -O2 -g -pthread -Wall -Wextra -o $@ $<

tracked = $(wildcard $(shell git ls-files --cached --others --exclude-standard $(1)))
C_FILES = $(call tracked,'*.c' '*.h' '*.cc')
SHELL_FILES = $(call tracked,'*.sh' '*.postinst' '*.postrm' .ci/run)
PYTHON_FILES = $(call tracked,'*.py')
GO_FILES = $(call tracked,'*.go')
TIDY_STAMPS = $(patsubst %,$(BUILD)/tidy/%.ok,$(filter %.c,$(C_FILES)))

lint: ## check formatting, and run the linters
	@packaging/install-dependencies.sh build test lint
	@clang-format --dry-run -Werror $(C_FILES)
	shellcheck $(SHELL_FILES)
	shfmt -d $(SHELL_FILES)
	@$(PYTHON) -m black -q --check --diff -l 100 $(PYTHON_FILES)
	@$(PYTHON) -m flake8 $(PYTHON_FILES)
	@test -z "$$(gofmt -l $(GO_FILES) | tee /dev/stderr)"
	@$(SUBMAKE) -k -s $(TIDY_STAMPS)

format: ## format every source file
	@clang-format -i $(C_FILES)
	shfmt -w $(SHELL_FILES)
	@$(PYTHON) -m black -q -l 100 $(PYTHON_FILES)
	@gofmt -w $(GO_FILES)

$(BUILD)/tidy/%.ok: % .clang-tidy | $(GENERATED)
	@mkdir -p $(@D)
	@clang-tidy --quiet $< -- $(if $(filter %.bpf.c,$<),$(BPF_FLAGS),$(C_FLAGS)) >$@.log 2>&1 || \
		{ cat $@.log; exit 1; }
	@touch $@
