# The workloads of the unwinding tests, in each way that programs are really built and shipped.

GO ?= go
RUSTC ?= /usr/bin/rustc

SHAPES := $(addprefix $(WORKLOADS)/shapes,-lld -hardened -static -musl -debug-frame)
GOPHERS := $(addprefix $(WORKLOADS)/gopher,-pure -cgo -pie)
TEST_PROGRAMS += $(SHAPES) $(GOPHERS) $(WORKLOADS)/crab

SHAPES_CC = $(CC)
$(WORKLOADS)/shapes $(SHAPES): WORKLOAD_FLAGS += -fomit-frame-pointer -Wl,-z,lazy
$(WORKLOADS)/shapes-lld: WORKLOAD_FLAGS += -fuse-ld=lld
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

# Only the last keeps its symbols, so that its C functions have names.
$(WORKLOADS)/gopher-pure: GO_BUILD = CGO_ENABLED=0 $(GO) build -ldflags='-s -w'
$(WORKLOADS)/gopher-cgo: GO_BUILD = CGO_ENABLED=1 $(GO) build -ldflags='-s -w'
$(WORKLOADS)/gopher-pie: GO_BUILD = CGO_ENABLED=1 $(GO) build -buildmode=pie \
	-ldflags='-w -extldflags=-fuse-ld=lld'

$(GOPHERS): $(wildcard tests/workloads/gopher/*)
	@echo "GO $@"
	@cd tests/workloads/gopher && GOCACHE=$(abspath build/go-cache) GOFLAGS=-buildvcs=false \
		$(GO_BUILD) -o $(abspath $@)

$(WORKLOADS)/crab: tests/workloads/crab.rs
	@mkdir -p $(@D)
	@echo "RUSTC $<"
	@$(RUSTC) --edition 2021 -O -o $@ $<
