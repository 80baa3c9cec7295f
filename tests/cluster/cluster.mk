# The Collector's receiver and the Go SDK come from their own modules, which go.sum pins.
CONTEXT_LIBRARIES := $(addprefix $(WORKLOADS)/context-,$(addsuffix .so,descriptor large module offset musl))
TEST_PROGRAMS += $(addprefix $(WORKLOADS)/,otel-receiver otel-traced traced traced-exporting traced-musl) \
	$(CONTEXT_LIBRARIES)

# Nothing measures the receiver, and it compiles much faster unoptimised.
$(WORKLOADS)/otel-receiver: OTEL_FLAGS = -gcflags='go.opentelemetry.io/collector/...=-N -l'
$(WORKLOADS)/otel-%: tests/cluster/otel/%/main.go tests/cluster/otel/go.sum
	@echo "GO $@"
	@GOCACHE=$(abspath build/go-cache) CGO_ENABLED=0 $(GO) build -C $(<D) $(OTEL_FLAGS) \
		-ldflags='-s -w' -o $(abspath $@)

# Each way in which a loader can place a library's thread-local variable.
DESCRIPTORS := $(if $(filter aarch64,$(MACHINE)),-mtls-dialect=desc,-mtls-dialect=gnu2)
$(WORKLOADS)/context-%.so $(WORKLOADS)/traced%: CONTEXT_CC = $(CC)
$(WORKLOADS)/context-descriptor.so: CONTEXT_FLAGS = $(DESCRIPTORS)
$(WORKLOADS)/context-large.so: CONTEXT_FLAGS = $(DESCRIPTORS) -DSCRATCH_BYTES=65536
$(WORKLOADS)/context-offset.so: CONTEXT_FLAGS = -ftls-model=initial-exec
$(WORKLOADS)/context-musl.so: CONTEXT_FLAGS = $(DESCRIPTORS)
$(WORKLOADS)/context-musl.so $(WORKLOADS)/traced-musl: CONTEXT_CC = musl-gcc
$(WORKLOADS)/traced: CONTEXT_CC = $(CC)

$(CONTEXT_LIBRARIES): tests/cluster/context_library.c tests/cluster/context_library.h
	@mkdir -p $(@D)
	@$(CONTEXT_CC) $(WORKLOAD_FLAGS) -I. $(CONTEXT_FLAGS) -Wl,--hash-style=gnu -shared -fPIC -o $@ $<

$(WORKLOADS)/traced-exporting: tests/cluster/context_library.c
$(addprefix $(WORKLOADS)/,traced traced-exporting traced-musl): tests/cluster/traced.c
	@mkdir -p $(@D)
	@$(CONTEXT_CC) $(WORKLOAD_FLAGS) -I. -fno-ipa-icf -fno-ipa-cp -rdynamic -o $@ $^

# Debian has Prometheus 2. This builds the server and promtool of Prometheus 3, for the same tests.
build/prometheus3/prometheus: tests/cluster/prometheus3/go.sum
	GOCACHE=$(abspath build/go-cache) CGO_ENABLED=0 $(GO) build -C $(<D) -ldflags='-s -w' \
		-o $(abspath $(@D))/ tool

.PHONY: test-prometheus3
test-prometheus3: build/prometheus3/prometheus ## the tests that use Prometheus, with Prometheus 3
	PATH="$(abspath $(<D)):$$PATH" $(SUBMAKE) test TESTS="--on host tests/dashboards \
		$(wildcard tests/e2e/test_exemplar_*.py) tests/e2e/test_exposition.py"
