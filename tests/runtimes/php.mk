# `debian` is this release's PHP 8.2, `trixie` is Debian 13's 8.4, and the rest are conda-forge's.
.PHONY: test-phps
test-phps: ## the tests of PHP on 7.4, 8.0, 8.1, 8.2, 8.4 and 8.5
	PHPS="7.4 8.0 8.1 debian trixie 8.5" $(SUBMAKE) test \
		TESTS='tests/runtimes/test_php.py tests/runtimes/test_fpm.py'
