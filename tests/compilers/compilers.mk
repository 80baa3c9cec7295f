# The daemon as other versions of clang build it: Debian's 19, and the newest from conda-forge.

NEWEST_CLANG := 23
CONDA_CLANG := build/conda/clang-$(NEWEST_CLANG)/bin/clang-$(NEWEST_CLANG)
OTHER_CLANGS := 19 $(if $(shell command -v micromamba),$(NEWEST_CLANG))
TEST_PROGRAMS += $(if $(SANITIZE),,$(OTHER_CLANGS:%=daemon-by-clang-%))

.PHONY: daemon-by-clang-19 daemon-by-clang-$(NEWEST_CLANG)

# $(call build_by,FOLDER,COMPILER). What matters is the BPF code, which is always optimised.
build_by = $(MAKE) --no-print-directory BUILD=build/$(1) CC=$(2) CLANG=$(2) CFLAGS=-O0 all

daemon-by-clang-19:
	+@$(call build_by,clang-19,clang-19)

daemon-by-clang-$(NEWEST_CLANG): | $(CONDA_CLANG)
	+@$(call build_by,clang-newest,$(CONDA_CLANG))

$(CONDA_CLANG):
	micromamba create --quiet --yes --root-prefix $(abspath build/conda/cache) \
		--prefix $(abspath $(@D)/..) --override-channels --channel conda-forge $(@F)
