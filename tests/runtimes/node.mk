NODE_VERSIONS := 18 20 22 24 25 26

.PHONY: test-nodes
test-nodes: ## the tests of Node.js on the system's and on each known version from conda-forge
	NODES="system $(NODE_VERSIONS)" $(SUBMAKE) test TESTS=tests/runtimes/test_node.py

.PHONY: node-bytecodes
node-bytecodes: ## write the sizes of V8's bytecodes again, from conda-forge's builds
	cd tests && $(PYTHON) -B -c 'from harness.conda import install; \
		[install(f"nodejs={version}") for version in "$(NODE_VERSIONS)".split()]'
	exporter/runtimes/node/node_bytecodes.sh \
		$(NODE_VERSIONS:%=build/conda/nodejs-%/lib/libnode.so.*) >build/node_bytecodes.h
	mv build/node_bytecodes.h exporter/runtimes/node/
