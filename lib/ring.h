/* This copy's region ring. Only making one takes a syscall. */
#ifndef DFT_RING_H
#define DFT_RING_H

#include "clock.h"
#include "protocol/region_ring.h"

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/syscall.h>
#include <unistd.h>

#define DFT_THREADS_ARE_IN_LIBC __GLIBC_PREREQ(2, 34)

#ifdef __x86_64__
#define DFT_LARGEST_PAGE 4096
#else
#define DFT_LARGEST_PAGE 65536
#endif

#define DFT_HIDDEN __attribute__((visibility("hidden")))
#define DFT_LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define DFT_STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)

/* NULL if this copy has none. */
extern struct dft_ring *dft_ring DFT_HIDDEN;
/* It has a page to itself, which the kernel may be asked to clear in every child. */
extern struct dft_fork_page {
    /* Changes whenever the ring is replaced, as in a forked child. */
    _Alignas(DFT_LARGEST_PAGE) uint32_t generation;
} dft_fork_page DFT_HIDDEN;
#define dft_ring_generation (dft_fork_page.generation)

static inline uint32_t dft_listeners(void)
{
    const struct dft_ring *ring = dft_ring;

    return ring ? DFT_LOAD(ring->listeners) : 0;
}

/* `on_fork` runs in each child, which must call dft_ring_renew. */
void dft_ring_make(const void *probe, void (*on_fork)(uint32_t parents_listeners));
/* Lets a child of a raw clone, which libc does not see, find out that it is one. Takes madvise. */
void dft_ring_notice_clones(void);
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

#define DFT_LONE_LANES 32 /* the first threads keep theirs to themselves */
#define DFT_MODELS 64

/* The calling thread. */
struct dft_writer {
    uint32_t tid, generation;
    uint32_t reading; /* the last to which it has announced itself */
    uint32_t lane;
    bool distrusts_slots; /* somebody else has written to one */
    bool notices_clones;  /* so a child cannot have this generation */
    pthread_t self;
    struct dft_ring *ring;
    struct dft_clock clock;
    uint64_t
        models[DFT_MODELS]; /* positions of its recent whole records, by a hash of their site */
};

extern __thread struct dft_writer dft_own_writer DFT_HIDDEN;

struct dft_writer *dft_take_lane(struct dft_writer *writer) DFT_HIDDEN;

static inline uint32_t dft_tid_of(pthread_t self)
{
#if DFT_THREADS_ARE_IN_LIBC
    /* A seccomp filter may forbid gettid. libc knows the id, and tells it in the thread's clock. */
    clockid_t clock = 0;

    pthread_getcpuclockid(self, &clock);
    return ~(clock >> 3);
#else
    (void)self;
    return dft_own_writer.generation == dft_ring_generation ? dft_own_writer.tid
                                                            : syscall(SYS_gettid);
#endif
}

/* NULL if there is no ring. */
static inline struct dft_writer *dft_ring_writer(void)
{
    if (!dft_ring)
        return NULL;

    struct dft_writer *writer = &dft_own_writer;

    __asm__("" : "+r"(writer)); /* or the compiler would look it up anew at each use */
    /* A clone's child has generation 0, as has a thread that is yet to take a lane. */
    if (writer->generation == dft_ring_generation &&
        (writer->notices_clones || (writer->self && writer->tid == dft_tid_of(writer->self))))
        return writer;
    return dft_take_lane(writer);
}

/* These two read CLOCK_MONOTONIC. The first is for a caller that has dft_ring_writer's result. */
static inline uint64_t dft_writer_now_ns(struct dft_writer *writer)
{
    return writer && writer->ring->clock_is_counter ? dft_clock_read(&writer->clock)
                                                    : dft_true_ns();
}

static inline uint64_t dft_now_ns(void)
{
    const struct dft_ring *ring = dft_ring;

    return ring && ring->clock_is_counter ? dft_clock_read(&dft_own_writer.clock) : dft_true_ns();
}

/* Room for a record, whose `size` and `sequence` are set. If NULL, it is counted as lost. */
struct dftracer_probe_record *dft_ring_reserve(const struct dft_writer *writer, uint32_t size,
                                               uint64_t time_ns);

static inline void dft_ring_commit(struct dftracer_probe_record *record)
{
    DFT_STORE(record->version, DFTRACER_PROBE_VERSION);
}

/*
 * Writes the thread's own region as its slot shows it. The caller knows its `size`, since the slot
 * is shared memory. Those of one `site` are likely to be alike.
 */
void dft_ring_write_slot(struct dft_writer *writer, const struct dft_slot *slot, uint32_t size,
                         const void *site, uint64_t end_ns);

#endif
