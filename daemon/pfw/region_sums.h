/* Regions summed by name, category, tags and interval, until they are written as counters. */
#pragma once

#include "event.h"
#include "trace.h"

/* False, with nothing done, for a region that a sum could not stand for. */
bool region_sums_add(struct trace *trace, const struct event *region, uint64_t ns);
/* Writes those whose interval ended before that time. */
void region_sums_write(struct trace *trace, uint64_t before_ns);
