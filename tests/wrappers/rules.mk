# The mpi and hdf5 layers, against the real libraries.

WRAPPED := $(BUILD)/tests/wrappers
WRAPPED_SOURCES := tests/wrappers/programs
WRAPPED_PROGRAMS := $(addprefix $(WRAPPED)/,mpi_calls-mpich mpi_calls-ompi bindings-mpich \
	bindings-openmpi profiler.so stranger hdf5_calls-serial hdf5_calls-mpich hdf5_calls-static \
	hdf5_plugin-serial.so hdf5_plugin-mpich.so netcdf_calls)
TEST_PROGRAMS += $(WRAPPED_PROGRAMS)

headers_of = $(patsubst -I%,-isystem %,$(shell pkg-config --cflags-only-I $(1)))
# Debian's files for pkg-config also name flags that only its own build wants.
flags_of = $(call headers_of,$(1)) $(shell pkg-config --libs-only-L --libs-only-l $(1))
WRAPPED_CC = $(CC) $(PROJECT_FLAGS) $(WARNINGS) -O2 -g -pthread -Wl,--as-needed
HDF5_ARCHIVE = $(call headers_of,hdf5-serial) -l:libhdf5_serial.a -lz -lsz -lcurl -lcrypto -lm

$(WRAPPED)/mpi_calls-%: $(WRAPPED_SOURCES)/mpi_calls.c
	$(call say,CC,$@)
	$(Q)$(WRAPPED_CC) $< $(call flags_of,$*) -o $@

$(WRAPPED)/bindings-%: $(WRAPPED_SOURCES)/bindings.f90
	$(call say,FC,$@)
	$(Q)mpif90.$* -w $< -o $@

$(WRAPPED)/profiler.so: $(WRAPPED_SOURCES)/profiler.c
	$(call say,CC,$@)
	$(Q)$(WRAPPED_CC) -fPIC -shared $< $(call flags_of,mpich) -o $@

$(WRAPPED)/stranger: $(WRAPPED_SOURCES)/stranger.c
	$(call say,CC,$@)
	$(Q)$(WRAPPED_CC) -DLIBRARY -fPIC -shared $< -o $@.so
	$(Q)$(WRAPPED_CC) $< $(abspath $@.so) -o $@

$(WRAPPED)/hdf5_calls-static: $(WRAPPED_SOURCES)/hdf5_calls.c
	$(call say,CC,$@)
	$(Q)$(WRAPPED_CC) -s $< $(HDF5_ARCHIVE) -o $@

$(WRAPPED)/hdf5_calls-%: $(WRAPPED_SOURCES)/hdf5_calls.c
	$(call say,CC,$@)
	$(Q)$(WRAPPED_CC) $< $(call flags_of,hdf5-$* mpich) -o $@

# One has its imports bound at once and made read-only, and the other lazily.
$(WRAPPED)/hdf5_plugin-%.so: $(WRAPPED_SOURCES)/hdf5_plugin.c
	$(call say,CC,$@)
	$(Q)$(WRAPPED_CC) -fPIC -shared $< $(call flags_of,hdf5-$* mpich) \
		-Wl,-z,relro,-z,$(if $(filter serial,$*),now,lazy) -o $@

$(WRAPPED)/netcdf_calls: $(WRAPPED_SOURCES)/netcdf_calls.c
	$(call say,CC,$@)
	$(Q)$(WRAPPED_CC) $< $(call flags_of,netcdf) -o $@

$(addprefix tidy/,$(wildcard $(WRAPPED_SOURCES)/*.c)): TIDY_FLAGS += $(call headers_of,hdf5-mpich mpich)

SUITES += test-wrappers
SOAKS += soak-wrappers
.PHONY: test-wrappers soak-wrappers
test-wrappers: all $(WRAPPED_PROGRAMS) $(VENVS)/core/.ready
	$(Q)$(call pytest,core,wrappers,tests/wrappers -m 'not soak')

soak-wrappers: all $(WRAPPED_PROGRAMS) $(VENVS)/core/.ready $(VENVS)/mpi4py/.ready
	$(Q)$(call pytest,core,wrappers-soak,tests/wrappers -m soak)

BENCHES += bench-wrappers
.PHONY: bench-wrappers
$(BUILD)/tests/bench/wrapped_calls: tests/bench/wrapped_calls.c
	$(call say,CC,$@)
	$(Q)$(WRAPPED_CC) $< $(call flags_of,hdf5-serial mpich) -o $@

tidy/tests/bench/wrapped_calls.c: TIDY_FLAGS += $(call headers_of,hdf5-serial mpich)
bench-wrappers: all $(BUILD)/tests/bench/wrapped_calls
	$(Q)$(call bench,$(PYTHON),wrappers.py)
