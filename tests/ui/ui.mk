# The page's linters, its workload, its made-up history and its screenshot.

PAGE_FILES := $(wildcard exporter/web/ui/page/*)
PAGE_TOOL = NODE_PATH=$(NODE_MODULES) $(NODE_MODULES)/.bin
PRETTIER = $(PAGE_TOOL)/prettier --print-width=100 --log-level=warn \
	$(filter-out %.svg,$(PAGE_FILES)) tests/ui/eslint.config.cjs tests/ui/tsconfig.json \
	$(call tracked,'tests/*.js')

.PHONY: lint-page format-page screenshot

TEST_PROGRAMS += $(BUILD)/tests/ui/write_history $(NODE_STAMP)

$(BUILD)/tests/ui/write_history: $(BUILD)/tests/ui/write_history.o $(LIBRARY)
	@$(LINK) -o $@ $^ $(LIBS)

# No compiler takes such a name, and without debug information only the symbol has one.
$(WORKLOADS)/markup: tests/workloads/markup.c tests/workloads/workload.h
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) $(WORKLOAD_FLAGS) -g0 -o $@ $<
	@objcopy --redefine-sym 'markup=</title></text><script>alert(1)</script>' $@

lint: lint-page
format: format-page

lint-page: $(NODE_STAMP)
	@$(PRETTIER) --check
	$(PAGE_TOOL)/eslint --config tests/ui/eslint.config.cjs exporter/web/ui/page
	$(PAGE_TOOL)/tsc --project tests/ui

format-page: $(NODE_STAMP)
	@$(PRETTIER) --write

screenshot: ## take docs/screenshot.png again, as root
	@packaging/install-dependencies.sh build test
	@$(SUBMAKE) all $(WORKLOADS)/shop
	CPULENS_BUILD=$(BUILD) PYTHONPATH=tests $(PYTHON) -B tests/ui/screenshot.py docs/screenshot.png
