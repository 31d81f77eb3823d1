# `make test-packaging`: what `make install`, `make deb` and `make rpm` produce. Installs nothing.

.PHONY: test-packaging
test-packaging: deps-build deps-deb deps-rpm deps-packaging
	$(Q)$(MAKE) -j$(JOBS) all $(BPF_OBJECTS) $(BUILD)/deb/.ready $(BUILD)/rpm/.ready $(VENVS)/pytest/.ready \
		$(INSPECT_LIBRARIES)
	$(Q)$(call pytest,pytest,packaging,tests/packaging)
