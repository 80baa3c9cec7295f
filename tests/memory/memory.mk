TEST_PROGRAMS += $(addprefix $(WORKLOADS)/,leaks leaky-musl leaky.so hoarder-new hoarder-debian)

$(WORKLOADS)/leaks: tests/memory/leaks.cc tests/workloads/workload.h
	@mkdir -p $(@D)
	@echo "CXX $<"
	@$(CXX) -std=gnu++17 -O2 -g -I. -pthread -Wall -Wextra -o $@ $<

$(WORKLOADS)/leaky-musl: tests/memory/leaky.c
	@mkdir -p $(@D)
	@musl-gcc $(WORKLOAD_FLAGS) -I. -o $@ $<

$(WORKLOADS)/leaky.so: tests/memory/leaky.c
	@mkdir -p $(@D)
	@$(CC) $(WORKLOAD_FLAGS) -I. -DPYTHON_MODULE $(shell $(PYTHON)-config --includes) -shared -fPIC -o $@ $<

$(WORKLOADS)/hoarder-new: HOARDER_BUILD = $(GO) build -buildmode=pie
$(WORKLOADS)/hoarder-debian: HOARDER_BUILD = GOROOT= $(DEBIAN_GO) build
$(WORKLOADS)/hoarder-%: tests/memory/hoarder/main.go
	@echo "GO $@"
	@GOCACHE=$(abspath build/go-cache) CGO_ENABLED=0 $(HOARDER_BUILD) -ldflags='-s -w' -o $@ $<
