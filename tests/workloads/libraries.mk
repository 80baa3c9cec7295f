# Libraries that differ only in a name, and the workloads of waiting that need rules of their own.

TEST_PROGRAMS += $(addprefix $(WORKLOADS)/,first_library.so second_library.so stalls-musl idle-server)

$(WORKLOADS)/%_library.so: tests/workloads/libraries/burner.c tests/workloads/workload.h
	@mkdir -p $(@D)
	@echo "CC $@"
	@$(CC) $(WORKLOAD_FLAGS) -I. -DENTRY=$*_library -shared -fPIC -o $@ $<

$(WORKLOADS)/stalls-musl: tests/workloads/stalls.c tests/workloads/workload.h
	@mkdir -p $(@D)
	@echo "CC $@"
	@musl-gcc $(WORKLOAD_FLAGS) -o $@ $<

$(WORKLOADS)/idle-server: tests/workloads/idle-server/main.go
	@echo "GO $@"
	@GOCACHE=$(abspath build/go-cache) CGO_ENABLED=0 $(GO) build -o $@ $<

$(WORKLOADS)/hanging_files: tests/workloads/hanging_files.c
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) $(WORKLOAD_FLAGS) -o $@ $< -lfuse3
