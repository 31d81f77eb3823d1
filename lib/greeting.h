/* Finding the daemon that records this process, and doing as its answer says. */
#ifndef DFT_GREETING_H
#define DFT_GREETING_H

#include "probe.h"
#include "protocol/client.h"
#include "warning.h"

#define DFT_HELLO_TIMEOUT_MS 3000
#define DFT_SILENCE_MS 30000 /* for which a daemon that did not answer is left alone */

enum dft_endpoint {
    DFT_NO_DAEMON,
    DFT_SERVICE,
    DFT_PRIVATE,
    DFT_FIRST_BEACON,
    DFT_ENDPOINT_END = DFT_FIRST_BEACON + DFT_BEACON_COUNT
};

struct dft_probe {
    const void *address;
    volatile unsigned short *semaphore; /* the library sets it itself where no daemon can */
    _Atomic enum dft_offers *offers;
    bool (*is_recording)(void);
    void (*announce)(const struct dft_writer *writer); /* NULL for a copy that has no ring */
};

/* This copy of the library. */
extern struct dft_self {
    struct dft_copies copies;
    struct dft_probe probe;
    char probe_field[32];
    bool hands_over_descriptor; /* of its ring, to a daemon that sees nothing in the kernel */
} dft_self DFT_HIDDEN;

#define dft_warn(...) dft_warn_once(dft_self.copies.process, __VA_ARGS__)

struct dft_recorder {
    int fd; /* connected to the daemon that records this process, or -1 */
    int endpoint;
    bool saw_stranger; /* in a user namespace, root's beacon looks like one too */
    int error;         /* with fd -1: why a daemon that might be the one gave no answer, or 0 */
};

/*
 * Says hello to each daemon until one records this process. A process can be attached to at any
 * time, so an earlier answer only tells whom to ask first, and to give `patience_ms`. One that has
 * not asked to be traced passes over a daemon that is idle, is stopped or is known not to record
 * it.
 */
struct dft_recorder dft_find_recorder(int patience_ms, bool has_asked);

/* For any reply that says `recorded`. */
void dft_note_recorded(int daemon, const struct dft_message *reply, int endpoint);
const char *dft_warning_in(const struct dft_message *reply);

/* For good, where no daemon can. */
void dft_set_own_semaphore(void);
void dft_offer_records(enum dft_offers offers);
/* A line that was only advice must not have used up the one for a damaged trace. */
void dft_make_room_for_complaint(void);

#endif
