# The daemon and the workloads for the arm64 guest. Its tests ask for them, once its root is fetched.

ARM64_ROOT := $(CURDIR)/build/guests/arm64-root
ARM64_WORKLOADS := $(addprefix build/arm64/workloads/,characters counted_loop futexes \
	hold_counters own_counters shapes spin split stalls waits causes/busy causes/chain causes/lonely)

.PHONY: arm64-programs
arm64-programs:
	@PKG_CONFIG_SYSROOT_DIR=$(ARM64_ROOT) \
	PKG_CONFIG_LIBDIR=$(ARM64_ROOT)/usr/lib/aarch64-linux-gnu/pkgconfig:$(ARM64_ROOT)/usr/share/pkgconfig \
	$(SUBMAKE) BUILD=build/arm64 WORKLOADS=build/arm64/workloads SANITIZE= CFLAGS=-O1 \
		CC='aarch64-linux-gnu-gcc --sysroot=$(ARM64_ROOT)' \
		all $(ARM64_WORKLOADS)
