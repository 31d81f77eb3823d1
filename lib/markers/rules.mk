# The collector of NVTX and ITT ranges. It has a hidden copy of libdftracer, so a program that has
# its own is not affected.

LIB_MARKERS := lib/dftracer/libdftracer_markers.so
PRODUCTS += $(BUILD)/$(LIB_MARKERS)
INSTALLS += install-collector
INSTALLED += $(PREFIX)/$(LIB_MARKERS)

$(BUILD)/$(LIB_MARKERS): $(call lib_objects,$(addprefix markers/,itt names nvtx ranges)) \
		$(BUILD)/lib/libdftracer.a
	$(call say,LINK,$@)
	$(Q)$(LIB_LINK) $^ -Wl,--exclude-libs,ALL -o $@

.PHONY: install-collector
install-collector: $(BUILD)/$(LIB_MARKERS)
	$(Q)install -D -m 755 $< $(DESTDIR)$(PREFIX)/$(LIB_MARKERS)
