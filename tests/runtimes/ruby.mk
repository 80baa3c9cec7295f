RUBY_VERSIONS := 3.1 3.2 3.3 3.4 4.0

.PHONY: test-rubies
test-rubies: ## the tests of Ruby on Debian's and on 3.1 to 4.0, with and without symbols
	RUBIES="debian $(RUBY_VERSIONS) $(RUBY_VERSIONS:=-stripped)" $(SUBMAKE) test TESTS='$(wildcard tests/runtimes/test_ruby*.py)'

.PHONY: ruby-layouts
ruby-layouts: ## write the table of Ruby's offsets again, from conda-forge's interpreters
	cd tests && python3 -Bc 'from harness.conda import install; [install(f"ruby={v}") for v in "$(RUBY_VERSIONS)".split()]'
	exporter/runtimes/ruby/ruby_layouts.rb $(RUBY_VERSIONS:%=build/conda/ruby-%/bin/ruby) >build/ruby_layouts.h
	mv build/ruby_layouts.h exporter/runtimes/ruby/
