#include "reports.h"

#include <dftracer/constants.h>

#include <stdatomic.h>

/* A forked child has a new ring, and a daemon that attaches begins a new reading. */
bool library_is_news(struct library *library)
{
    uint64_t reader = (uint64_t)dft_ring_generation << 32 | (dft_listeners() | DFT_ANY_LISTENER);

    return library->announced_to != reader &&
           atomic_exchange(&library->announced_to, reader) != reader;
}

void report(enum dft_wrapped_form form, const char *name, const struct dftracer_tags *tags)
{
    uint64_t now = dft_now_ns();

    dft_emit(&(struct dft_event){.kind = DFTRACER_PROBE_REGION,
                                 .name = name,
                                 .category = "dftracer",
                                 .start_ns = now,
                                 .end_ns = now,
                                 .level = DFT_WRAPPED_LEVEL(wrapped_layer.id, form, 0),
                                 .tags = tags});
}

void report_library(enum dft_wrapped_form form, const char *path, const char *key,
                    const char *value)
{
    DFT_LOCAL_TAGS(tags);

    tags = dft_tag_string(dft_tag_string(tags, key, value, MT_KEY), "library", path, MT_KEY);
    report(form, "", tags);
    dft_tags_free(tags);
}
