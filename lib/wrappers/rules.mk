# The wrappers of MPI and of HDF5. They are built with neither library's headers.

WRAPPER_SOURCES := $(patsubst lib/%.c,%,$(wildcard lib/wrappers/*.c))
WRAPPER_COMMON := $(filter-out wrappers/mpi% wrappers/hdf5%,$(WRAPPER_SOURCES)) $(LIB_EVENTS)
LIB_WRAPPERS := lib/dftracer/libdftracer_mpi.so lib/dftracer/libdftracer_hdf5.so
PRODUCTS += $(addprefix $(BUILD)/,$(LIB_WRAPPERS))
INSTALLS += install-wrappers
INSTALLED += $(addprefix $(PREFIX)/,$(LIB_WRAPPERS))

$(BUILD)/lib/dftracer/libdftracer_mpi.so: $(call lib_objects,$(filter wrappers/mpi%,$(WRAPPER_SOURCES)))
$(BUILD)/lib/dftracer/libdftracer_hdf5.so: $(call lib_objects,$(filter wrappers/hdf5%,$(WRAPPER_SOURCES)))
$(addprefix $(BUILD)/,$(LIB_WRAPPERS)): $(call lib_objects,$(WRAPPER_COMMON)) $(LIB_SESSION_OBJECTS)
	$(call say,LINK,$@)
	$(Q)$(LIB_LINK) $^ -ldl -pthread -o $@

.PHONY: install-wrappers
install-wrappers: $(addprefix $(BUILD)/,$(LIB_WRAPPERS))
	$(Q)install -D -m 755 -t $(DESTDIR)$(PREFIX)/lib/dftracer $^
