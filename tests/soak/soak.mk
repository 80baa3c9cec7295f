SOAK_SECONDS ?= 600

.PHONY: soak

soak: ## strain the daemon for SOAK_SECONDS (600), and check that it leaks and loses nothing
	@packaging/install-dependencies.sh build test
	@$(SUBMAKE) -s all $(addprefix $(WORKLOADS)/,allocs lives)
	CPULENS_BUILD=$(BUILD) SOAK_SECONDS=$(SOAK_SECONDS) $(PYTHON) -B -m pytest -c tests/pytest.ini \
		-s -o python_functions='soak_*' tests/soak/soak.py
