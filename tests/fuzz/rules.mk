# libFuzzer targets, with the daemon's own code under ASan and UBSan. FUZZ_RUNS lengthens the run.

FUZZERS := $(addprefix $(BUILD)/tests/fuzz/,protocol python records ring stacks)
FUZZ_FLAGS := -O1 -g -pthread -fsanitize=address,undefined -fno-sanitize-recover=all
fuzz_objects = $(patsubst %.c,$(BUILD)/obj/fuzz/%.o,$(1))
FUZZED_SOURCES := $(filter-out $(wildcard daemon/*.c lib/client/*.c),$(DAEMON_SOURCES)) \
	lib/client/job_note.c tests/fuzz/no_kernel.c
FUZZED_LIBRARY := $(BUILD)/tests/fuzz/library.so
TEST_PROGRAMS += $(FUZZERS) $(FUZZED_LIBRARY)

$(FUZZED_LIBRARY): tests/fuzz/library.c
	$(call say,CC,$@)
	$(Q)$(CC) $(WARNINGS) -O2 -g -fPIC -shared -nostdlib -Wl,-z,noseparate-code,-z,norelro $< -o $@

$(BUILD)/obj/fuzz/%.o: %.c $(LIBBPF)
	$(call say,CC,$@)
	$(Q)$(CLANG) $(PROJECT_FLAGS) $(FUZZ_FLAGS) -fsanitize=fuzzer-no-link -MD -MP \
		$(shell pkg-config --cflags $(DAEMON_PACKAGES)) -c $< -o $@

# The test asks which functions were reached, so they must stay functions.
$(call fuzz_objects,$(addprefix daemon/unwinder/,demangle.c lines.c rules.c)): FUZZ_FLAGS += -fno-inline
$(call fuzz_objects,daemon/layers/ring_reader.c): FUZZ_FLAGS += -fno-inline
$(call fuzz_objects,$(USES_GENERATED)): $(DAEMON_GENERATED)

# $(call link_wrapped,SOURCES): each __wrap_NAME in those sources stands in for NAME.
link_wrapped = $(CLANG) $(FUZZ_FLAGS) $^ $(shell pkg-config --libs $(DAEMON_PACKAGES)) -lm \
	$$(sed -n 's/.*__wrap_\([a-z_]*\)(.*/-Wl,--wrap=\1/p' $(1)) -o $@

$(FUZZERS): $(BUILD)/tests/fuzz/%: $(call fuzz_objects,tests/fuzz/%.c $(FUZZED_SOURCES))
	$(call say,LINK,$@)
	$(Q)$(call link_wrapped,tests/fuzz/$*.c tests/fuzz/no_kernel.c) -fsanitize=fuzzer

SUITES += test-fuzz
.PHONY: test-fuzz
test-fuzz: $(FUZZERS) $(FUZZED_LIBRARY) $(VENVS)/core/.ready
	$(Q)$(call pytest,core,fuzz,tests/fuzz)
