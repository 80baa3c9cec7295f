# All output goes under $(BUILD). `make help` lists the targets.

VERSION := 0.1.0
REVISION := $(shell git describe --always --dirty 2>/dev/null || echo unknown)

# SANITIZE=address,undefined and SANITIZE=thread each build and test in a folder of their own.
BUILD ?= $(if $(SANITIZE),build/$(if $(filter thread,$(SANITIZE)),thread/)sanitize,build)
# A distribution's own flags replace these. Fortified calls would hide from the sanitizers.
HARDENING := -fstack-protector-strong -fstack-clash-protection -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2
CFLAGS ?= $(if $(SANITIZE),-Og -g1,-O2 -g $(HARDENING))
LDFLAGS ?= -Wl,-z,relro,-z,now
CLANG ?= clang
PKG_CONFIG ?= pkg-config
PYTHON ?= /usr/bin/python3
# Ubuntu's command is a wrapper that wants the running kernel's package, though any kernel's will do.
BPFTOOL ?= $(lastword /usr/sbin/bpftool $(shell command -v bpftool; \
	ls -v /usr/lib/linux-tools/*/bpftool 2>/dev/null))
JOBS := -j$(shell nproc)
SUBMAKE = $(MAKE) --no-print-directory $(JOBS)

PACKAGES := glib-2.0 libbpf libcap libcjson libdw libelf libisal liblzma libmicrohttpd \
	gnutls libcrypt yaml-0.1 libseccomp libzstd sqlite3
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wmissing-prototypes $(if $(WERROR),-Werror)
SANITIZER_FLAGS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all \
	-fno-omit-frame-pointer)
PACKAGE_FLAGS := $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(PACKAGES) 2>/dev/null))
# The compiler warns of any call that is newer than Ubuntu 22.04's GLib.
GLIB_FLAGS := $(addsuffix =GLIB_VERSION_2_72,-DGLIB_VERSION_MIN_REQUIRED -DGLIB_VERSION_MAX_ALLOWED)
C_FLAGS = -std=gnu17 -D_GNU_SOURCE -I. -Icollectors/include -isystem $(BUILD) $(PACKAGE_FLAGS) \
	-DCPULENS_VERSION='"$(VERSION)"' -DCPULENS_REVISION='"$(REVISION)"' $(GLIB_FLAGS) \
	$(WARNINGS) $(CPPFLAGS)
LINK = $(CC) $(SANITIZER_FLAGS) $(CFLAGS) $(LDFLAGS) -pthread -Wl,--as-needed
LIBS = $(shell $(PKG_CONFIG) --libs $(PACKAGES)) -liberty -lm $(LDLIBS)

MACHINE := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine 2>/dev/null)))
BPF_ARCH := $(if $(filter aarch64,$(MACHINE)),arm64,x86)
BPF_FLAGS = -target bpf -mcpu=v3 -D__TARGET_ARCH_$(BPF_ARCH) -I. -O2 -g $(WARNINGS) \
	-Wno-missing-prototypes -Wno-unused-parameter -idirafter /usr/include/$(shell uname -m)-linux-gnu

BPF_SOURCES := $(wildcard bpf/*/*.bpf.c)
SOURCES := $(wildcard collectors/*.c collectors/*/*.c exporter/*/*.c exporter/*/*/*.c exporter/*/*/*/*.c)
GENERATED := $(BPF_SOURCES:%.bpf.c=$(BUILD)/%.skel.h)
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o)
LIBRARY := $(BUILD)/libcpulens.a

.PHONY: all run clean help
.DELETE_ON_ERROR:
.SECONDARY:

all: $(BUILD)/cpulens ## build the daemon

run: ## install what is missing, build, and run; ARGS holds flags
	@packaging/install-dependencies.sh build
	@$(SUBMAKE) all
	exec $(BUILD)/cpulens $(ARGS)

clean: ## remove all output
	rm -rf build

help:
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' $(MAKEFILE_LIST) | expand -t 16

# Plugins call into the daemon, so it exports the collector API, and nothing else.
$(BUILD)/cpulens: $(BUILD)/exporter/main.o $(OBJECTS) collectors/api.list
	@echo "LINK $@"
	@$(LINK) -Wl,--dynamic-list=collectors/api.list -o $@ $(filter %.o,$^) $(LIBS)

$(LIBRARY): $(OBJECTS)
	@rm -f $@
	@$(AR) rcs $@ $^

$(BUILD)/%.o: %.c | $(GENERATED)
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) $(C_FLAGS) $(SANITIZER_FLAGS) $(CFLAGS) -MD -MP -c -o $@ $<

# The compiler does not list what the assembler includes.
$(BUILD)/exporter/web/ui/page_routes.o: $(wildcard exporter/web/ui/page/*)

$(BUILD)/%.bpf.o: %.bpf.c
	@mkdir -p $(@D)
	@echo "BPF $<"
	@$(CLANG) $(BPF_FLAGS) -MMD -MP -c -o $@ $<
	@llvm-strip -g $@

$(BUILD)/%.skel.h: $(BUILD)/%.bpf.o
	@$(BPFTOOL) gen skeleton $< > $@

include packaging/packaging.mk tests/tests.mk

-include $(wildcard $(OBJECTS:.o=.d) $(addprefix $(BUILD)/,exporter/main.d bpf/*/*.d tests/*/*.d))
