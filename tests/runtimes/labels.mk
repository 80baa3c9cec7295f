# Go's labels moved from a map to a slice in 1.24, and Debian 12 has 1.19.
LABELLED := $(addprefix $(WORKLOADS)/labelled,-new -debian)
TEST_PROGRAMS += $(LABELLED)
ARM64_WORKLOADS += build/arm64/workloads/labelled-arm64
$(WORKLOADS)/labelled-new: LABELLED_GO = $(GO)
$(WORKLOADS)/labelled-debian: LABELLED_GO = GOROOT= $(DEBIAN_GO)
$(WORKLOADS)/labelled-arm64: LABELLED_GO = GOARCH=arm64 $(GO)

$(WORKLOADS)/labelled-%: tests/runtimes/labelled/main.go
	@echo "GO $@"
	@GOCACHE=$(abspath build/go-cache) CGO_ENABLED=0 $(LABELLED_GO) build -ldflags='-s -w' -o $@ $<
