# `debian` and `unthreaded` are this release's Perl 5.36, `trixie` is Debian 13's 5.40, and the rest
# are conda-forge's.
.PHONY: test-perls
test-perls: ## the tests of Perl on 5.32, 5.36 with and without threads, 5.40 and 5.44
	PERLS="5.32 debian unthreaded trixie 5.44" $(SUBMAKE) test TESTS=tests/runtimes/test_perl.py
