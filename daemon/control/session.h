/* A recording's life: its owner, its limits, and the thread that sees it to its end. */
#pragma once

#include "caller.h"
#include "daemon/kernel/programs.h"
#include "daemon/regions/uprobes.h"
#include "daemon/track/recording.h"

#define AUTO_SESSION CLEANUP(session_drop)

/* How long an output may make no progress before those who wait for it give up. */
#define OUTPUT_PATIENCE_NS (20 * NS_PER_SECOND)

struct session {
    /* Fixed once it runs. */
    unsigned id;
    uid_t uid;
    bool privileged;
    bool io;
    char *target, *output;
    char *spool; /* its private folder there, or NULL */
    uint64_t duration_ns;
    int cgroup_fd;
    uint32_t starter; /* the process that asked to be traced, if one did */
    struct recording *recording;
    struct probe_set probes;

    /* Atomic. */
    bool starter_has_called_init;
    int stuck_surveys;
    bool is_probing;

    uint64_t last_probing_ns; /* while is_probing */

    /* Guarded by the sessions' mutex. */
    struct session *prev, *next;
    pthread_cond_t changed;
    unsigned references, pins;
    bool running, closing;
    const char *stop_reason;
    char *summary;
};

static inline struct recording_entry *session_entry(const struct session *session)
{
    return kernel_recording(session->recording->serial);
}

/* What a process gets unless it asked to be traced itself. */
static inline uint8_t session_layers(const struct session *session)
{
    return LAYER_REGIONS | (session->io ? LAYER_IO : 0);
}

/* Has each start and stop logged, as a service should. */
void sessions_enable_log(void);

/* Refuses as session_create would, before any work is spent on the request. */
int sessions_check_room(const struct caller *caller, struct failure *failure);

/*
 * Makes a recording with no processes yet, taking over the agent. Enrol them, then call
 * session_run, or session_abandon if that failed.
 */
int session_create(const struct caller *caller, const char *target, struct agent *agent,
                   const struct dft_message *settings, struct session **session,
                   struct failure *failure);
void session_run(struct session *session);
void session_abandon(struct session *session);

void session_request_stop(struct session *session, const char *reason);
/* The summary, or NULL if the recording has not ended by then. */
const char *session_wait(struct session *session, uint64_t timeout_ns);

bool session_is_stopping(struct session *session);

/* While pinned, a recording does not begin to close. False if it already has. */
bool session_pin(struct session *session);
void session_unpin(struct session *session);

/* These give references. The list is NULL-terminated: the caller's own, or all for root. */
struct session *session_of_process(int proc, uint32_t *serial);
struct session **sessions_visible_to(const struct caller *caller);
void sessions_drop_list(struct session ***list);
struct session *session_hold(struct session *session);
void session_drop(struct session **session);

unsigned sessions_count(void);
/* Stops them all, refuses new ones, and waits until their files are complete. */
void sessions_shut_down(void);
/* Becomes readable whenever a recording has ended. */
int sessions_ended_fd(void);
