# libdftracer and the preloaded libraries. They load into other people's programs, so they are never
# instrumented, and never hold compiler-specific LTO objects.

LIB_SONAME := libdftracer.so.1
LIB_FLAGS := -fPIC -fvisibility=hidden -fno-plt -fno-lto -fno-sanitize=all
LIB_HEADERS := $(wildcard lib/include/dftracer/*.h)
lib_objects = $(patsubst %,$(BUILD)/obj/libdftracer/%.o,$(1))
# python/build_hook.py reads the next two lines, so they hold plain names.
LIB_SESSION := session greeting exchange process sandbox clock ring lanes warning
LIB_EVENTS := emit probe tags blocks open_regions
LIB_SESSION_OBJECTS := $(call lib_objects,$(LIB_SESSION) $(PROTOCOL_SOURCES:lib/%.c=%))
LIB_OBJECTS := $(call lib_objects,regions functions $(LIB_EVENTS)) $(LIB_SESSION_OBJECTS)

# NAME=TARGET. Link lines and job scripts that were written for DFTracer use these names.
LIB_LINKS := libdftracer.so=$(LIB_SONAME) libdftracer_core.so=$(LIB_SONAME) \
	libdftracer_dbg.so=$(LIB_SONAME) libdftracer_core_dbg.so=$(LIB_SONAME) \
	libdftracer_core.a=libdftracer.a libdftracer_preload_dbg.so=libdftracer_preload.so
LIB_LINK_NAMES := $(foreach link,$(LIB_LINKS),$(firstword $(subst =, ,$(link))))
LIB_FILES := $(LIB_SONAME) libdftracer.a libdftracer_preload.so
LIBRARIES := $(addprefix $(BUILD)/lib/,$(LIB_FILES) $(LIB_LINK_NAMES))
# dftracer-ctl finds this one from its own path, whatever LIBDIR is.
LIB_STDIO := lib/dftracer/libdftracer_stdio.so
PRODUCTS += $(LIBRARIES) $(BUILD)/$(LIB_STDIO)

# nodelete: the trace is completed by an exit handler, which must outlive dlclose.
LIB_LINK = $(CC) $(CFLAGS) $(LDFLAGS) $(LIB_FLAGS) -shared -Wl,-soname,$(@F),-z,nodelete,-z,defs,-z,now

$(BUILD)/obj/libdftracer/%.o: lib/%.c
	$(call say,CC,$<)
	$(Q)$(COMPILE) $(LIB_FLAGS) -c $< -o $@

$(BUILD)/lib/$(LIB_SONAME): $(LIB_OBJECTS)
	$(call say,LINK,$@)
	$(Q)$(LIB_LINK) $^ -o $@

$(BUILD)/lib/libdftracer_preload.so: $(call lib_objects,preload) $(LIB_SESSION_OBJECTS)
	$(call say,LINK,$@)
	$(Q)$(LIB_LINK) $^ -o $@

$(BUILD)/$(LIB_STDIO): $(call lib_objects,stdio/wrappers $(LIB_EVENTS)) $(LIB_SESSION_OBJECTS)
	$(call say,LINK,$@)
	$(Q)$(LIB_LINK) $^ -ldl -o $@

$(BUILD)/lib/libdftracer.a: $(LIB_OBJECTS)
	$(call say,AR,$@)
	$(Q)rm -f $@ && $(AR) rcs $@ $^

$(addprefix $(BUILD)/lib/,$(LIB_LINK_NAMES)): | $(addprefix $(BUILD)/lib/,$(LIB_FILES))
	$(Q)ln -sf $(patsubst $(@F)=%,%,$(filter $(@F)=%,$(LIB_LINKS))) $@

LIB_TEMPLATES := pkgconfig/dftracer.pc cmake/dftracer/dftracer-config.cmake \
	cmake/dftracer/dftracer-config-version.cmake
INSTALLS += install-lib
INSTALLED += $(addprefix $(LIBDIR)/,$(LIB_FILES) $(LIB_LINK_NAMES) $(LIB_TEMPLATES)) \
	$(LIB_HEADERS:lib/%=$(PREFIX)/%) $(PREFIX)/$(LIB_STDIO)

# A static program cannot tell where its library came from, so the archive learns the prefix here.
.PHONY: install-lib
install-lib: $(LIBRARIES) $(BUILD)/$(LIB_STDIO)
	$(Q)install -D -m 755 $(BUILD)/$(LIB_STDIO) $(DESTDIR)$(PREFIX)/$(LIB_STDIO)
	$(Q)install -d $(addprefix $(DESTDIR),$(PREFIX)/include/dftracer $(LIBDIR)/pkgconfig \
		$(LIBDIR)/cmake/dftracer)
	$(Q)install -m 644 $(LIB_HEADERS) $(DESTDIR)$(PREFIX)/include/dftracer
	$(Q)install -m 755 $(BUILD)/lib/$(LIB_SONAME) $(BUILD)/lib/libdftracer_preload.so $(DESTDIR)$(LIBDIR)
	$(Q)install -m 644 $(BUILD)/lib/libdftracer.a $(DESTDIR)$(LIBDIR)
	$(Q)scratch=$$(mktemp -d) && trap 'rm -r "$$scratch"' EXIT && \
		$(COMPILE) $(LIB_FLAGS) -UDFTRACER_BINDIR -DDFTRACER_BINDIR='"$(PREFIX)/bin"' \
			-c lib/protocol/find_program.c -o "$$scratch/find_program.o" && \
		$(AR) rs $(DESTDIR)$(LIBDIR)/libdftracer.a "$$scratch/find_program.o"
	$(Q)cp -Pf $(addprefix $(BUILD)/lib/,$(LIB_LINK_NAMES)) $(DESTDIR)$(LIBDIR)
	$(Q)set -e; for file in $(LIB_TEMPLATES); do \
		sed -e 's|@PREFIX@|$(PREFIX)|; s|@LIBDIR@|$(LIBDIR)|; s|@VERSION@|$(VERSION)|' \
			-e "s|@LIBDIR_TO_INCLUDE@|$$(realpath -m --relative-to=$(LIBDIR) $(PREFIX)/include)|" \
			packaging/$${file%%/*}/$${file##*/}.in >$(DESTDIR)$(LIBDIR)/$$file; \
		chmod 644 $(DESTDIR)$(LIBDIR)/$$file; \
	done
