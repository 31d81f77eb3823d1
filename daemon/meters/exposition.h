/* The meters as Prometheus text. */
#pragma once

#include "lib/base/basics.h"

/* What the tracer says of itself. */
struct own_figures {
    uint64_t recordings, lost_events, skipped_hooks;
    uint64_t cpu_ns, resident_bytes;
};

void exposition_write(FILE *out, const struct own_figures *own);
