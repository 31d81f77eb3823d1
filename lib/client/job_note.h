/*
 * A note tells the service of a running job. Notes are files in a folder of root's beside the
 * service's socket, so they can be left while it is down, and are still there after a restart.
 */
#pragma once

#include "lib/base/failure.h"

#include <limits.h>
#include <sys/types.h>

/* There while the site records jobs; the Slurm plugin knows this name too. */
#define NOTES_WAIT_FILE ".wait_ms"
/* There from when a job has waited in vain until the service is at work again. */
#define NOTES_UNANSWERED_FILE ".unanswered"
#define NOTE_NAME_MAX 64

struct job_note {
    uint32_t job;
    uid_t uid;
    gid_t gid;
    bool opts_out;
    char partition[64];
    char cgroup[PATH_MAX]; /* or empty, and then the job is `pid` and its descendants */
    pid_t pid;
    uint64_t birth;    /* the cgroup's inode or the process's start, against reuse of its name */
    uint64_t since_ns; /* by the wall clock */
};

/* The folder of notes for this socket. -EPERM if anyone but root may use it. */
int job_notes_open(const char *socket, bool create);
/* Removes the notes of jobs that have ended, and calls `visit`, if given, with the others. */
void job_notes_review(int folder, void (*visit)(const char *name, const struct job_note *note));

int job_note_parse(const struct dft_message *fields, struct job_note *note,
                   struct failure *failure);
int job_note_read(int folder, const char *name, struct job_note *note, struct failure *failure);
/*
 * Dates the note and leaves it; -EEXIST if the job has one, which stands. The job counts as held
 * back until job_note_release is given the descriptor that this returns.
 */
int job_note_leave(int folder, struct job_note *note, char name[NOTE_NAME_MAX]);
void job_note_release(int *fd);
bool job_note_is_held(int folder, const char *name);

/* The job's cgroup or /proc/PID. -ESRCH if the job has ended. */
int job_note_open_target(const struct job_note *note);
