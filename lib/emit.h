/* Making a record of an event, for all who listen. Any thread or signal handler may; errno is kept.
 */
#ifndef DFT_EMIT_H
#define DFT_EMIT_H

#include "probe.h"
#include "tags.h"
#include "text.h"

struct dft_event {
    enum dftracer_probe_kind kind;
    uint16_t flags;
    const char *name;
    const char *category;
    uint64_t start_ns;
    uint64_t end_ns;
    uint32_t level;
    const struct dftracer_tags *tags;
};

/* Does nothing unless something records. The tags stay the caller's. */
void dft_emit(const struct dft_event *event);
void dft_emit_metadata(const char *key, const char *value);

/* The calling thread, which the ring's reader has been told of. NULL if there is no ring. */
static inline struct dft_writer *dft_announced_writer(void)
{
    struct dft_writer *writer = dft_ring_writer();
    uint32_t reading = writer ? DFT_LOAD(writer->ring->listeners) / DFT_ONE_READING : 0;

    if (writer && writer->reading != reading) {
        writer->reading = reading;
        dft_probe_announce(writer);
    }
    return writer;
}

#endif
