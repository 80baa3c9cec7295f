# The npm packages of tests/package.json. Make $(NODE_STAMP) a prerequisite, and give Node.js
# NODE_PATH=$(NODE_MODULES). To add a package:
#   npm --prefix tests install -D -E --package-lock-only --omit-lockfile-registry-resolved NAME

NODE_MODULES := build/node/node_modules
NODE_STAMP := build/node/installed

$(NODE_STAMP): tests/package.json tests/package-lock.json
	@packaging/install-dependencies.sh test
	@mkdir -p $(@D)
	@cp $^ $(@D)
	npm --prefix $(@D) ci --ignore-scripts --no-audit --no-fund --loglevel=error
	@touch $@
