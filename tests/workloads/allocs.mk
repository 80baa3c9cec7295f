# The tests preload the other allocators.

ALLOCS := $(WORKLOADS)/allocs $(WORKLOADS)/allocs-static
TEST_PROGRAMS += $(ALLOCS)

$(WORKLOADS)/allocs-static: ALLOCS_FLAGS = -static

$(ALLOCS): tests/workloads/allocs.cc tests/workloads/workload.h
	@mkdir -p $(@D)
	@echo "CXX $@"
	@$(CXX) -std=gnu++17 -O2 -g -pthread -Wall -Wextra $(ALLOCS_FLAGS) -o $@ $<
