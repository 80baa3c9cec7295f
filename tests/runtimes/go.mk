.PHONY: test-gos
test-gos: ## the tests of goroutines on Go 1.18, 1.19, 1.22 and 1.26, with each stall 20 times
	GOS="1.18 debian 1.22,-buildmode=pie 1.26" GO_ROUNDS=20 \
		$(SUBMAKE) test TESTS='-s tests/runtimes/test_go_waits.py'
