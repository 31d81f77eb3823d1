REGION_PROGRAMS := $(BUILD)/tests/regions
REGION_SOURCES := tests/regions/programs
REGION_ARCHIVE := $(BUILD)/lib/libdftracer.a
# Not instrumented: some are static, and some run under LD_PRELOAD or count allocations.
REGION_CC = $(CC) $(PROJECT_FLAGS) $(WARNINGS) -O2 -g -pthread
REGION_WITHOUT_RING := $(REGION_SOURCES)/no_ring.c -Wl,--wrap=dft_ring_make $(REGION_ARCHIVE)
REGION_SHARED := -L$(BUILD)/lib -ldftracer -Wl,--enable-new-dtags,-rpath,$(abspath $(BUILD)/lib)

REGION_TEST_PROGRAMS := $(addprefix $(REGION_PROGRAMS)/,puppet puppet-archive puppet-static \
	lifetime lifetime-archive lifetime-static lifetime-with-plugin idle garbage-archive \
	puppet-ringless floods varied confined scribbler-archive lingerer-archive orphan-archive sanitized \
	plugin.so plugin-archive.so loader echo_message stdio_calls stdio_calls-fortified)
TEST_PROGRAMS += $(REGION_TEST_PROGRAMS)
$(REGION_TEST_PROGRAMS): $(LIB_HEADERS) $(BUILD)/lib/$(LIB_SONAME) $(REGION_ARCHIVE) | $(LIBRARIES)

$(REGION_PROGRAMS)/%: $(REGION_SOURCES)/%.c
	$(call say,CC,$@)
	$(Q)$(REGION_CC) $< $(REGION_SHARED) -o $@

$(REGION_PROGRAMS)/%-archive: $(REGION_SOURCES)/%.c
	$(call say,CC,$@)
	$(Q)$(REGION_CC) $< $(REGION_ARCHIVE) -o $@

$(REGION_PROGRAMS)/%-ringless: $(REGION_SOURCES)/%.c
	$(call say,CC,$@)
	$(Q)$(REGION_CC) $< $(REGION_WITHOUT_RING) -o $@

$(REGION_PROGRAMS)/%-static: $(REGION_SOURCES)/%.c
	$(call say,CC,$@)
	$(Q)$(REGION_CC) -DSTATIC -static -s -Wl,--gc-sections,--fatal-warnings $< $(REGION_ARCHIVE) -o $@

$(REGION_PROGRAMS)/%.so: $(REGION_SOURCES)/%.c
	$(call say,CC,$@)
	$(Q)$(REGION_CC) -fPIC -shared $< $(REGION_SHARED) -o $@

$(REGION_PROGRAMS)/%-archive.so: $(REGION_SOURCES)/%.c
	$(call say,CC,$@)
	$(Q)$(REGION_CC) -fPIC -shared $< $(REGION_ARCHIVE) -Wl,--exclude-libs,ALL -o $@

# The plugin's constructor runs first, and is bound to the executable's copy of the library.
$(REGION_PROGRAMS)/lifetime-with-plugin: $(REGION_SOURCES)/lifetime.c $(REGION_PROGRAMS)/plugin.so
	$(call say,CC,$@)
	$(Q)$(REGION_CC) $< $(REGION_ARCHIVE) -Wl,--no-as-needed $(abspath $(@D))/plugin.so -o $@

$(REGION_PROGRAMS)/loader $(REGION_PROGRAMS)/stdio_calls: $(REGION_PROGRAMS)/%: $(REGION_SOURCES)/%.c
	$(call say,CC,$@)
	$(Q)$(REGION_CC) -U_FORTIFY_SOURCE $< -o $@

$(REGION_PROGRAMS)/%-fortified: $(REGION_SOURCES)/%.c
	$(call say,CC,$@)
	$(Q)$(REGION_CC) -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2 $< -o $@

$(REGION_PROGRAMS)/sanitized: $(REGION_SOURCES)/sanitized.c
	$(call say,CC,$@)
	$(Q)$(REGION_CC) -fsanitize=thread $< $(REGION_SHARED) -o $@

$(REGION_PROGRAMS)/echo_message: $(REGION_SOURCES)/echo_message.c lib/protocol/message.c
	$(call say,CC,$@)
	$(Q)$(REGION_CC) -fsanitize=address,undefined -fno-sanitize-recover=all $(filter %.c,$^) -o $@

SUITES += test-regions
SOAKS += soak-regions
BENCHES += bench-regions
.PHONY: test-regions soak-regions bench-regions

test-regions: all $(REGION_TEST_PROGRAMS) $(VENVS)/core/.ready
	$(Q)$(call pytest,core,regions,tests/regions -m 'not soak')

soak-regions: all $(REGION_TEST_PROGRAMS) $(VENVS)/core/.ready
	$(Q)$(call pytest,core,$@,tests/regions -m soak)

bench-regions: all $(REGION_PROGRAMS)/floods $(VENVS)/upstream/.ready
	$(Q)$(call bench,$(PYTHON),regions.py)
