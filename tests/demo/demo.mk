.PHONY: demo

demo: ## run the daemon, Prometheus and a service with a planted stall, until Ctrl-C
	@packaging/install-dependencies.sh build demo
	@$(SUBMAKE) -s all $(WORKLOADS)/shop
	@CPULENS_BUILD=$(BUILD) PYTHONPATH=tests exec $(PYTHON) -B -u tests/demo/demo.py
