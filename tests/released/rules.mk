# The last release against today's tree. `make test` needs only the fixtures that it left.

RELEASED_COMMIT := a2a207e
RELEASED := $(BUILD)/released
RELEASED_JOB := $(BUILD)/tests/released/job
TEST_PROGRAMS += $(RELEASED_JOB)

$(RELEASED_JOB): tests/released/job.c $(LIB_HEADERS) $(BUILD)/lib/$(LIB_SONAME) | $(LIBRARIES)
	$(call say,CC,$@)
	$(Q)$(REGION_CC) $< $(REGION_SHARED) -o $@

$(RELEASED)/.unpacked:
	$(call say,GIT,$(@D))
	$(Q)git cat-file -e $(RELEASED_COMMIT) || \
		{ echo "This needs a clone with the commit $(RELEASED_COMMIT) in its history." >&2; exit 1; }
	$(Q)git archive $(RELEASED_COMMIT) | tar --extract --directory $(@D)
	$(Q)touch $@

# With that commit's own flags and folders.
released_make = $(PACKAGE_BUILD) make --silent -j$(JOBS) -C $(RELEASED)

$(RELEASED)/.clients: $(RELEASED)/.unpacked
	$(call say,MAKE,$(@D))
	$(Q)$(released_make) wheel build/bin/dftracer-ctl $(addprefix build/lib/,libdftracer.so \
		dftracer/libdftracer_stdio.so dftracer/markers.zip)
	$(Q)touch $@

# Its kernel programs build only with Debian 12's clang and libbpf. Elsewhere, what needs them is skipped.
$(RELEASED)/.daemon: $(RELEASED)/.clients
	$(Q)! grep -qx VERSION_CODENAME=bookworm /etc/os-release || $(released_make) build/bin/dftracerd
	$(Q)touch $@

# A RUNPATH, so that a test can put today's library in its place.
$(RELEASED)/job: tests/released/job.c $(RELEASED)/.clients
	$(call say,CC,$@)
	$(Q)$(CC) -O2 -I$(@D)/lib/include $< -L$(@D)/build/lib -ldftracer \
		-Wl,--enable-new-dtags,-rpath,$(abspath $(@D))/build/lib -o $@

SUITES += test-released
SOAKS += soak-released
.PHONY: test-released soak-released released-fixtures
test-released: all $(RELEASED_JOB) $(VENVS)/inspect/.ready $(VENVS)/core/.ready
	$(Q)$(call pytest,core,released,tests/released -m 'not soak')

soak-released: all wheel $(RELEASED_JOB) $(RELEASED)/.daemon $(RELEASED)/job $(VENVS)/inspect/.ready $(VENVS)/core/.ready
	$(Q)$(call pytest,core,$@,tests/released -m soak -rs)

bench-tracer bench-uring bench-training bench-start-up bench-sums bench-drain: $(RELEASED)/.daemon

released-fixtures: $(RELEASED)/.daemon $(RELEASED)/job
	$(Q)DFTRACER_BUILD=$(abspath $(BUILD)) PYTHONPATH=tests \
		unshare --mount --uts --net --cgroup $(PYTHON) -m released.make_fixtures
