# The README's demo and the tutorials. `make refresh-tutorials` rewrites their outputs and pictures,
# on an idle machine; PAGES may name some of demo, training and mpi.

SUITES += test-tutorials
SOAKS += soak-tutorials
.PHONY: demo test-tutorials soak-tutorials refresh-tutorials

demo: deps-build
	$(Q)$(MAKE) -j$$(($(JOBS) + 1)) $(INSPECT_LIBRARIES) all
	$(Q)docs/examples/demo.sh $(BUILD)

test-tutorials soak-tutorials refresh-tutorials: all $(VENVS)/inspect/.ready
soak-tutorials refresh-tutorials: $(VENVS)/torch/.ready

test-tutorials:
	$(Q)$(call pytest,inspect,$@,tests/tutorials -m 'not soak')

soak-tutorials:
	$(Q)$(call pytest,inspect,$@,tests/tutorials -m soak)

refresh-tutorials:
	$(Q)DFTRACER_BUILD=$(abspath $(BUILD)) DFTRACER_VENVS=$(abspath $(VENVS)) PYTHONPATH=tests:tests/inspect \
		$(VENVS)/inspect/bin/python -m tutorials.refresh $(PAGES)

tidy/docs/examples/ripples.c: TIDY_FLAGS += $(call headers_of,hdf5-mpich mpich)
