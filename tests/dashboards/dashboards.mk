# The tests need a few modules of these two packages. Each is unpacked alone, since they depend on
# all of Grafana's user interface, and that on a package which is in no registry.
GRAFANA_PACKAGES := build/grafana/flamegraph@13.0.1 build/grafana/scenes@9.2.2

TEST_PROGRAMS += build/node/installed $(GRAFANA_PACKAGES)

$(GRAFANA_PACKAGES):
	@mkdir -p $(@D)
	cd $(@D) && archive=$$(npm pack --silent @grafana/$(@F)) && \
		tar -xf $$archive --one-top-level=$(@F) --strip-components=1 && rm $$archive
	@ln -sfn $(@F) $(firstword $(subst @, ,$@))

.PHONY: dashboards

dashboards: ## write the Grafana dashboards from dashboards/generate.mjs
	node dashboards/generate.mjs dashboards/grafana

DASHBOARD_SCRIPTS := $(wildcard dashboards/*.mjs) tests/dashboards/grafana.cjs
DASHBOARD_PRETTIER = $(NODE_MODULES)/.bin/prettier --print-width=100 --log-level=warn $(DASHBOARD_SCRIPTS)

.PHONY: lint-dashboards format-dashboards

lint: lint-dashboards
format: format-dashboards

lint-dashboards: build/node/installed
	@$(DASHBOARD_PRETTIER) --check

format-dashboards: build/node/installed
	@$(DASHBOARD_PRETTIER) --write
