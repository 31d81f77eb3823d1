/* Which of a recording's calls and regions are summed, and not written whole. */
#pragma once

#include "bpf/tables.h"
#include "daemon/pfw/event.h"
#include "daemon/pfw/trace.h"
#include "lib/base/rules.h"

struct summing {
    uint64_t below_ns; /* 0 if none is */
    bool only_floods;  /* a process may make one faster call in each `below_ns` */
    bool takes_regions;
    uint64_t watched_ns; /* if not 0, a trigger must see each call that is this slow */
    struct rule *inclusion, *exclusion;
};

/* Sets the style's interval too. */
void summing_init(struct summing *summing, struct trace_style *style,
                  const struct dft_message *settings);
void summing_destroy(struct summing *summing);

/* Calls that are certain to be summed. The kernel sends the others whole, to be judged here. */
struct kernel_summing summing_for_kernel(const struct summing *summing,
                                         const struct trace_style *style);

/* If not, it takes just the calls that are faster than `below_ns`. */
static inline bool summing_needs_events(const struct summing *summing)
{
    return summing->below_ns && (summing->only_floods || summing->inclusion || summing->exclusion);
}

/* A call or a region. */
struct summable_call {
    const struct event *event;
    const char *app, *rank;
    uint64_t *spent_ns; /* its process has used its allowance of whole calls up to then */
};

bool summing_takes(const struct summing *summing, const struct trace_style *style,
                   const struct summable_call *call);
