/* Programs on perf's software events, for whole CPUs: an inherited event could make a fork fail. */
#pragma once

#include <bpf/libbpf.h>
#include <linux/perf_event.h>

struct cpu_events {
    struct bpf_link **links;
    size_t count;
};

/* On each CPU that is online. If it fails, the caller detaches what it has added. */
int cpu_events_attach(struct cpu_events *events, struct bpf_program *program,
                      struct perf_event_attr event);
void cpu_events_detach(struct cpu_events *events);
