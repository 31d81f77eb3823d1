/* What the threads of a process are doing at this moment. It is not stopped, and may be stuck. */
#pragma once

#include "daemon/capture/identity.h"
#include "daemon/layers/look.h"
#include "daemon/layers/wait_site.h"
#include "viewer.h"

#include <jansson.h>

#define AUTO_GLANCE CLEANUP(glance_free)

struct seen_thread {
    pid_t daemon_tid, tid, own_tid; /* as we, the viewer and the process know it */
    uint8_t state, flags;
    bool has_user_stack;
    uint64_t asleep_for_ns, switches, thread_pointer;
    __u64 registers[LOOK_REGISTERS], args[7];
    char name[16];
    struct wait_site site;
    struct site_words words;
    char *file; /* or NULL */
};

struct glance {
    int proc;
    struct proc_status status;
    pid_t pid;     /* the viewer's */
    bool is_stuck; /* its memory did not answer, so paths and the next two are missing */
    struct app_name app;
    char rank[JOB_VALUE_MAX];
    size_t count;
    struct seen_thread *threads; /* the main one first */
};

/*
 * NULL if the process has gone, or is outside the viewer's pid namespace. Check that they may trace
 * it, before and after. Its memory is not waited for beyond the deadline.
 */
struct glance *glance_take(const struct viewer *viewer, int proc, bool wants_identity,
                           uint64_t deadline_ns);
void glance_free(struct glance **glance);

/* Whether the thread has not run since the glance; or, if `may_nap`, sleeps in the same place. */
bool glance_still_holds(const struct glance *glance, const struct seen_thread *thread,
                        bool may_nap);

/* Its ids, name and state, and what it waits in and for. docs/protocol.md lists the fields. */
json_t *glance_describe(const struct glance *glance, const struct seen_thread *thread);
