# Summaries and metrics. Prometheus is a large download, so the tests that need it are marked `soak`.

SUMMARIES := $(BUILD)/tests/summaries
PROMETHEUS := $(BUILD)/prometheus
SUMMARY_NEEDS := all $(WORKLOADS) $(SUMMARIES)/feeder $(addprefix $(BUILD)/tests/,service/puppet \
	service/gatefs faults/load regions/puppet regions/puppet-static) $(VENVS)/core/.ready
TEST_PROGRAMS += $(SUMMARIES)/feeder

$(SUMMARIES)/feeder: $(call fuzz_objects,tests/summaries/feeder.c daemon/agent/earlier_summary.c \
		$(wildcard daemon/summary/*.c lib/base/*.c) $(addprefix daemon/pfw/,digits.c json.c sums.c) \
		$(addprefix daemon/output/,activity.c ledger.c gzip_$(GZIP_LIBRARY).c) lib/protocol/message.c)
	$(call say,LINK,$@)
	$(Q)$(call link_wrapped,tests/summaries/feeder.c)

$(PROMETHEUS)/.ready: tests/summaries/fetch-prometheus.sh
	$(call say,FETCH,$(@D))
	$(Q)$< $(@D)
	$(Q)touch $@

SUITES += test-summaries
SOAKS += soak-summaries
.PHONY: test-summaries soak-summaries
test-summaries: $(SUMMARY_NEEDS)
	$(Q)$(call pytest,core,summaries,tests/summaries -m 'not soak')

soak-summaries: $(SUMMARY_NEEDS) $(PROMETHEUS)/.ready
	$(Q)$(call pytest,core,soak-summaries,tests/summaries -m soak --timeout 900 -rP)
