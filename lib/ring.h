/* This copy's region ring. Only making one takes a syscall. */
#ifndef DFT_RING_H
#define DFT_RING_H

#include "clock.h"
#include "protocol/region_ring.h"

#include <stdbool.h>
#include <stddef.h>

#define DFT_HIDDEN __attribute__((visibility("hidden")))
#define DFT_LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define DFT_STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)

/* NULL if this copy has none. */
extern struct dft_ring *dft_ring DFT_HIDDEN;
/* Changes whenever the ring is replaced, as in a forked child. */
extern uint32_t dft_ring_generation DFT_HIDDEN;

/* CLOCK_MONOTONIC. */
uint64_t dft_now_ns(void);

static inline uint32_t dft_listeners(void)
{
    const struct dft_ring *ring = dft_ring;

    return ring ? DFT_LOAD(ring->listeners) : 0;
}

/* `on_fork` runs in each child, which must call dft_ring_renew. */
void dft_ring_make(const void *probe, void (*on_fork)(uint32_t parents_listeners));
/* In a forked child: an empty ring in place of the parent's. */
void dft_ring_renew(uint32_t listeners);
/* For a daemon that can open nothing but a descriptor. The caller closes it. Negative on failure.
 */
int dft_ring_renew_as_file(void);
/* Before this copy is unloaded. A ring that threads may be writing to stays. */
void dft_ring_drop_if_unused(void);

/* Sets those bits, unless a daemon has been quicker and reads the ring. */
void dft_ring_expect_reader(uint32_t listeners);
/* Spins for a moment, until the daemon has taken a new ring. */
void dft_ring_await_reader(void);

#define DFT_MODELS 64

/* The calling thread. */
struct dft_writer {
    uint32_t tid, generation;
    uint32_t reading; /* the last to which it has announced itself */
    uint32_t lane;
    struct dft_ring *ring;
    struct dft_clock clock;
    uint64_t models[DFT_MODELS]; /* positions of its recent whole records, by a hash of their site */
};

/* NULL if there is no ring. */
struct dft_writer *dft_ring_writer(void);

/* Room for a record, whose `size` and `sequence` are set. If NULL, it is counted as lost. */
struct dftracer_probe_record *dft_ring_reserve(const struct dft_writer *writer, uint32_t size,
                                               uint64_t time_ns);

static inline void dft_ring_commit(struct dftracer_probe_record *record)
{
    DFT_STORE(record->version, DFTRACER_PROBE_VERSION);
}

/* Writes the thread's own region as its slot shows it. Those of one `site` are likely to be alike. */
void dft_ring_write_slot(struct dft_writer *writer, const struct dft_slot *slot, const void *site,
                         uint64_t end_ns);

#endif
