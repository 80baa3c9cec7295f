# What SANITIZE=thread needs beyond the compiler's flag.

.PHONY: test-threads

ifeq ($(SANITIZE),thread)
GLIB_ORDER := $(BUILD)/tests/threads/glib_order.o

# gcc warns that the sanitizer ignores fences. Ours order only the memory that we share with BPF.
SANITIZER_FLAGS += $(if $(findstring clang,$(CC)),,-Wno-tsan)

$(GLIB_ORDER): private SANITIZER_FLAGS :=
$(BUILD)/cpulens $(UNIT_TESTS): $(GLIB_ORDER)
$(BUILD)/cpulens $(UNIT_TESTS): private LINK += \
	$$(nm $(GLIB_ORDER) | sed -n 's/.* T __wrap_/-Wl,--wrap=/p')

# GLib's own allocator hands memory from one thread to another without free() and malloc().
export G_SLICE := always-malloc

test-threads: all $(addprefix $(WORKLOADS)/,allocs lives spin waits)
	CPULENS_BUILD=$(BUILD) $(PYTHON) -B -m pytest -c tests/pytest.ini \
		--junitxml=$(BUILD)/tests.xml tests/web/test_threads.py
else
test-threads: ## build only the daemon with ThreadSanitizer, and work all of its threads at once
	@packaging/install-dependencies.sh build test
	@$(SUBMAKE) SANITIZE=thread $@
endif
