/* This copy's USDT probes, and who listens to it. */
#ifndef DFT_PROBE_H
#define DFT_PROBE_H

#include "ring.h"

/* The kernel counts the tracers of the file here, whichever process they are interested in. */
extern volatile unsigned short dft_semaphore DFT_HIDDEN;

enum dft_offers {
    DFT_OFFERS_NOTHING,
    DFT_OFFERS_IN_PLACE_OF_PROBE, /* no uprobe could be set */
    DFT_OFFERS_ALL,               /* a daemon records this process, and does not read its ring */
};

/* Which records go to the daemon's syscall hook. */
extern _Atomic enum dft_offers dft_offers DFT_HIDDEN;

/* The instruction at dftracer:event, and what it is while no tracer has put its trap there. */
#ifdef __x86_64__
extern const volatile uint8_t dft_event_site DFT_HIDDEN;
#define DFT_NOP 0x90
#else
extern const volatile uint32_t dft_event_site DFT_HIDDEN;
#define DFT_NOP 0xd503201f
#endif

static inline bool dft_probe_is_heard(uint32_t listeners)
{
    return (listeners & (DFT_PROBE_UNTIL_READ | DFT_PROBE_ALWAYS)) ||
           dft_offers == DFT_OFFERS_ALL || dft_event_site != DFT_NOP;
}

static inline bool dft_is_heard(uint32_t listeners)
{
    return (listeners & DFT_RING_IS_READ) || dft_probe_is_heard(listeners);
}

static inline bool dft_recording(void)
{
    if (!dft_semaphore)
        return false;

    uint32_t listeners = dft_listeners();
    if (__builtin_expect(listeners & DFT_READER_IS_AWAITED, 0))
        dft_ring_await_reader();
    return dft_is_heard(listeners);
}

/* Sets the record's `sequence`, and shows it to all who listen to the probes. */
void dft_probe_fire(struct dftracer_probe_record *record, const char *category, uint32_t listeners);
/* Tells the daemon which thread has that id, and wakes it. */
void dft_probe_announce(const struct dft_writer *writer);

/* An address in the file that holds this copy's probe. */
const void *dft_probe_address(void);

/* For dft_session_load. Only the kernel can tell a stdio call's file, so those have no ring. */
#define DFT_PROBE_WITH(announce) \
    ((struct dft_probe){dft_probe_address(), &dft_semaphore, &dft_offers, dft_recording, announce})
#define DFT_OWN_PROBE DFT_PROBE_WITH(dft_probe_announce)
#define DFT_OWN_PROBE_WITHOUT_RING DFT_PROBE_WITH(NULL)

#endif
