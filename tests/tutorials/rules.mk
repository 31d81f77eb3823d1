# The README's demo.

.PHONY: demo
demo: deps-build
	$(Q)$(MAKE) -j$$(($(JOBS) + 1)) $(INSPECT_LIBRARIES) all
	$(Q)docs/examples/demo.sh $(BUILD)
