CTL_SOURCES := $(wildcard cli/ctl/*.c lib/client/*.c lib/options/*.c) $(PROTOCOL_SOURCES) \
	$(addprefix lib/base/,basics.c failure.c proc.c text.c values.c)
CTL_PACKAGES := jansson

$(BUILD)/bin/dftracer-ctl: $(call program_objects,$(CTL_SOURCES))
	$(call say,LINK,$@)
	$(Q)$(LINK_PROGRAM) $^ $(shell pkg-config --libs $(CTL_PACKAGES)) -lm -o $@

PRODUCTS += $(BUILD)/bin/dftracer-ctl
