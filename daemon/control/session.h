/* A recording as its owner has it. sessions.h runs its life. */
#pragma once

#include "caller.h"
#include "daemon/kernel/tables.h"
#include "daemon/layers/uprobes.h"
#include "daemon/recording/recording.h"
#include "flight_state.h"

#define AUTO_SESSION CLEANUP(session_drop)

/* How long an output may make no progress before those who wait for it give up. */
#define OUTPUT_PATIENCE_NS (20 * NS_PER_SECOND)

struct session {
    /* Fixed once it runs. */
    unsigned id;
    uid_t uid;
    bool privileged;
    bool of_site;         /* root's, and hidden from the job's programs */
    unsigned share;       /* of the user whose job it records */
    uint16_t layers;      /* all that it holds */
    unsigned sample_rate; /* that it holds, or 0 */
    char *target, *output;
    char *spool; /* its private folder there, or NULL */
    uint64_t duration_ns;
    uint64_t summary_period_ns; /* between writes of its summary; 0 to go by its age */
    unsigned left_out; /* processes that were there at its start, and that it could not take */
    int cgroup_fd;
    uint32_t starter; /* the process that asked to be traced, if one did */
    struct recording *recording;
    struct flight *flight; /* NULL unless it is a flight recorder */
    struct probe_set probes;

    /* Atomic. */
    bool io; /* whether processes get its layers of I/O */
    bool starter_has_called_init;
    int stuck_surveys;
    bool is_probing;

    uint64_t summary_due_ns; /* when its own thread is next to write the recording's summary */
    bool has_mixed_users;    /* in its share; set as it ends */

    /* Guarded by the sessions' mutex. */
    struct session *prev, *next;
    pthread_cond_t changed;
    unsigned references, pins;
    bool running, closing;
    const char *stop_reason;
    char *summary;
};

static inline const struct recording_entry *session_entry(const struct session *session)
{
    return kernel_recording(session->recording->serial);
}

/* What a process gets, if it asks for I/O or regions or both. */
uint16_t session_layers(const struct session *session, bool io, bool regions);

struct session *session_hold(struct session *session);
void session_drop(struct session **session);
