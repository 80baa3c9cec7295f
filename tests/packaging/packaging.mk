.PHONY: test-packages

test-packages: ## test the .deb, the unit, the container and each capability; slow, and not in CI
	@packaging/install-dependencies.sh build test deb test-packages
	@$(SUBMAKE) all $(WORKLOADS)/spin
	STEADY=1 $(PYTHON) -B -m pytest -c tests/pytest.ini -raP -o python_files='check_*.py' \
		$(or $(TESTS),tests/packaging)
