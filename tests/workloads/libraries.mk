# Libraries that differ only in a name, and the workloads of waiting that need rules of their own.

TEST_PROGRAMS += $(addprefix $(WORKLOADS)/,first_library.so second_library.so stalls-musl idle-server \
	futexes-musl futexes-rust runtime-lock runtime-lock-cgo runtime-lock-debian)

$(WORKLOADS)/%_library.so: tests/workloads/libraries/burner.c tests/workloads/workload.h
	@mkdir -p $(@D)
	@echo "CC $@"
	@$(CC) $(WORKLOAD_FLAGS) -I. -DENTRY=$*_library -shared -fPIC -o $@ $<

$(WORKLOADS)/stalls-musl $(WORKLOADS)/futexes-musl: $(WORKLOADS)/%-musl: tests/workloads/%.c \
		tests/workloads/workload.h
	@mkdir -p $(@D)
	@echo "CC $@"
	@musl-gcc $(WORKLOAD_FLAGS) -o $@ $<

$(WORKLOADS)/idle-server: tests/workloads/idle-server/main.go
	@echo "GO $@"
	@GOCACHE=$(abspath build/go-cache) CGO_ENABLED=0 $(GO) build -o $@ $<

$(WORKLOADS)/futexes-rust: tests/workloads/futexes.rs
	@mkdir -p $(@D)
	@echo "RUSTC $<"
	@$(RUSTC) --edition 2021 -O -o $@ $<

# Go's locks changed in 1.24, and Debian 12 has 1.19. With a libc, the probes tell them another way.
$(WORKLOADS)/runtime-lock: LOCK_BUILD = CGO_ENABLED=0 $(GO) build
$(WORKLOADS)/runtime-lock-cgo: LOCK_BUILD = CGO_ENABLED=1 $(GO) build -ldflags=-linkmode=external
$(WORKLOADS)/runtime-lock-debian: LOCK_BUILD = CGO_ENABLED=0 GOROOT= /usr/bin/go build

$(addprefix $(WORKLOADS)/runtime-lock,-cgo -debian) $(WORKLOADS)/runtime-lock: \
		tests/workloads/runtime-lock/main.go
	@echo "GO $@"
	@GOCACHE=$(abspath build/go-cache) $(LOCK_BUILD) -o $@ $<

$(WORKLOADS)/hanging_files: tests/workloads/hanging_files.c
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) $(WORKLOAD_FLAGS) -o $@ $< -lfuse3
