# The node's service, as its users meet it.

SERVICE_PROGRAMS := $(addprefix $(BUILD)/tests/service/,puppet gatefs cgroup_walk)
TEST_PROGRAMS += $(SERVICE_PROGRAMS)

$(BUILD)/tests/service/puppet: tests/service/programs/puppet.c
	$(call say,CC,$@)
	$(Q)$(CC) $(PROJECT_FLAGS) $(WARNINGS) $(CFLAGS) -pthread -static $< -o $@

$(BUILD)/tests/service/gatefs: tests/service/programs/gatefs.c
	$(call say,CC,$@)
	$(Q)$(CC) $(PROJECT_FLAGS) $(WARNINGS) $(CFLAGS) $< $(shell pkg-config --cflags --libs fuse3) -o $@
tidy/tests/service/programs/gatefs.c: TIDY_FLAGS = $(shell pkg-config --cflags fuse3)

$(BUILD)/tests/service/cgroup_walk: $(call program_objects,tests/service/programs/cgroup_walk.c \
		daemon/control/cgroup_walk.c lib/base/proc.c lib/base/path.c \
		lib/base/basics.c lib/base/text.c)
	$(call say,LINK,$@)
	$(Q)$(LINK_PROGRAM) $^ -o $@

SUITES += test-service
.PHONY: test-service
test-service: all $(WORKLOADS) $(SERVICE_PROGRAMS) $(USER_PROGRAMS) $(VENVS)/core/.ready
	$(Q)$(call pytest,core,service,tests/service -m 'not soak')

SOAKS += soak-service soak-site
.PHONY: soak-service soak-site
soak-service: all $(WORKLOADS) $(SERVICE_PROGRAMS) $(USER_PROGRAMS) $(VENVS)/core/.ready
	$(Q)$(call pytest,core,$@,tests/service --ignore tests/service/test_site.py -m soak)

soak-site: deps-soak-site all $(USER_PROGRAMS) $(VENVS)/core/.ready
	$(Q)$(call pytest,core,soak-site,tests/service/test_site.py -m soak -rP)
