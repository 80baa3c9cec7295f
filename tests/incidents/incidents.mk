INCIDENT_ROUNDS ?= 20
INCIDENT_PROGRAMS := $(addprefix $(WORKLOADS)/incidents/,prices catalog idlers ledger Warehouse.class)
INCIDENT_PROGRAMS += $(WORKLOADS)/incidents/dispatch
TEST_PROGRAMS += $(INCIDENT_PROGRAMS)

.PHONY: incidents explanations incidents-host

incidents: ## plant each incident INCIDENT_ROUNDS (20) times on a busy host, and print what was found
	@packaging/install-dependencies.sh build test
	@$(SUBMAKE) -s all $(INCIDENT_PROGRAMS)
	CPULENS_BUILD=$(BUILD) INCIDENT_ROUNDS=$(INCIDENT_ROUNDS) $(PYTHON) -B -m pytest \
		-c tests/pytest.ini -s --tb=short $(or $(TESTS),tests/incidents)

explanations: ## plant them one at a time, in EXPLAIN_ROUNDS (2) rounds, and print how each is explained
	@packaging/install-dependencies.sh build test
	@$(SUBMAKE) -s all $(INCIDENT_PROGRAMS)
	CPULENS_BUILD=$(BUILD) INCIDENT_ROUNDS=$(or $(EXPLAIN_ROUNDS),2) $(PYTHON) -B -m pytest \
		-c tests/pytest.ini -s --tb=short -o python_functions='bench_*' tests/incidents/bench_explain.py

incidents-host: ## the same host, left running with its daemon until Ctrl-C
	@packaging/install-dependencies.sh build test
	@$(SUBMAKE) -s all $(INCIDENT_PROGRAMS)
	@CPULENS_BUILD=$(BUILD) INCIDENT_ROUNDS=$(INCIDENT_ROUNDS) PYTHONPATH=tests \
		exec $(PYTHON) -B -u -m incidents.by_hand

$(WORKLOADS)/incidents/%: tests/incidents/services/%.c tests/incidents/services/service.h
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) $(WORKLOAD_FLAGS) -o $@ $< -lm

$(WORKLOADS)/incidents/%.class: tests/incidents/services/%.java
	@echo "JAVAC $<"
	@javac -d $(@D) $<

$(WORKLOADS)/incidents/%: tests/incidents/services/%.rs
	@mkdir -p $(@D)
	@echo "RUSTC $<"
	@$(RUSTC) --edition 2021 -O -o $@ $<

$(WORKLOADS)/incidents/%: tests/incidents/services/%.go
	@mkdir -p $(@D)
	@echo "GO $<"
	@GOCACHE=$(abspath build/go-cache) GOROOT= CGO_ENABLED=0 $(DEBIAN_GO) build -ldflags='-s -w' -o $@ $<
