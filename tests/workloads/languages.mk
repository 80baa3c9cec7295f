# The workloads of the unwinding tests, in each way that programs are really built and shipped.

GO ?= go
DEBIAN_GO ?= /usr/bin/go
RUSTC ?= /usr/bin/rustc

SHAPES := $(addprefix $(WORKLOADS)/shapes,-lld -mold -hardened -static -musl -debug-frame)
GOPHERS := $(addprefix $(WORKLOADS)/gopher,-pure -cgo -pie -debian)
TEST_PROGRAMS += $(SHAPES) $(GOPHERS) $(WORKLOADS)/crab

SHAPES_CC = $(CC)
$(WORKLOADS)/shapes $(SHAPES): WORKLOAD_FLAGS += -fomit-frame-pointer -Wl,-z,lazy
$(WORKLOADS)/shapes-lld: WORKLOAD_FLAGS += -fuse-ld=lld
$(WORKLOADS)/shapes-mold: WORKLOAD_FLAGS += -fuse-ld=mold
$(WORKLOADS)/shapes-hardened: WORKLOAD_FLAGS += -fstack-clash-protection \
	$(if $(filter aarch64,$(MACHINE)),-mbranch-protection=standard,-fcf-protection -Xlinker -zibtplt)
$(WORKLOADS)/shapes-static: WORKLOAD_FLAGS += -static
$(WORKLOADS)/shapes-debug-frame: WORKLOAD_FLAGS += -gz -fno-asynchronous-unwind-tables \
	-fno-unwind-tables
$(WORKLOADS)/shapes-musl: SHAPES_CC = musl-gcc

$(SHAPES): tests/workloads/shapes.c $(wildcard tests/workloads/*.h)
	@mkdir -p $(@D)
	@echo "CC $@"
	@$(SHAPES_CC) $(WORKLOAD_FLAGS) -o $@ $<

# lld's code lies at another distance from the file's start in memory than in the file.
REMAPPED := $(addprefix $(WORKLOADS)/remapped,-lld -static -huge)
TEST_PROGRAMS += $(REMAPPED)
$(WORKLOADS)/remapped-lld: WORKLOAD_FLAGS += -fuse-ld=lld
$(WORKLOADS)/remapped-static: WORKLOAD_FLAGS += -static -Wl,-z,noseparate-code
$(WORKLOADS)/remapped-huge: WORKLOAD_FLAGS += -no-pie -Wl,-z,separate-code,-z,max-page-size=0x200000

$(REMAPPED): tests/workloads/remapped.c tests/workloads/workload.h
	@mkdir -p $(@D)
	@echo "CC $@"
	@$(CC) $(WORKLOAD_FLAGS) -o $@ $<

# The last two keep their symbols, so that their C functions have names.
$(WORKLOADS)/gopher-pure: GO_BUILD = CGO_ENABLED=0 $(GO) build -ldflags='-s -w'
$(WORKLOADS)/gopher-cgo: GO_BUILD = CGO_ENABLED=1 $(GO) build -ldflags='-s -w'
$(WORKLOADS)/gopher-pie: GO_BUILD = CGO_ENABLED=1 $(GO) build -buildmode=pie \
	-ldflags='-w -extldflags=-fuse-ld=lld'
# The runtime's assembly and tables change between releases, and a distribution's is an older one.
$(WORKLOADS)/gopher-debian: GO_BUILD = CGO_ENABLED=1 GOROOT= $(DEBIAN_GO) build -ldflags=-w

$(GOPHERS): $(wildcard tests/workloads/gopher/*)
	@echo "GO $@"
	@cd tests/workloads/gopher && GOCACHE=$(abspath build/go-cache) GOFLAGS=-buildvcs=false \
		$(GO_BUILD) -o $(abspath $@)

# For the arm64 guest, which sets CC.
ARM64_WORKLOADS += $(addprefix build/arm64/workloads/,gopher remapped)
$(WORKLOADS)/gopher: $(wildcard tests/workloads/gopher/*)
	@echo "GO $@"
	@cd tests/workloads/gopher && GOCACHE=$(abspath build/go-cache) GOFLAGS=-buildvcs=false \
		GOARCH=arm64 CGO_ENABLED=1 CC='$(CC)' $(GO) build -ldflags=-w -o $(abspath $@)

$(WORKLOADS)/crab: tests/workloads/crab.rs
	@mkdir -p $(@D)
	@echo "RUSTC $<"
	@$(RUSTC) --edition 2021 -O -o $@ $<
