/* Reading /proc. A process is an open /proc/PID, which never comes to mean another process. */
#pragma once

#include "path.h"

#include <sys/types.h>

#define PID_LEVELS_MAX 33

struct proc_status {
    pid_t tgid;
    pid_t ppid;
    uid_t euid;
    bool is_dead; /* all of its threads have ended, and it waits to be reaped */
    mode_t umask;
    uint64_t shared_memory;    /* bytes that are resident */
    unsigned seccomp_filters;  /* before Linux 5.9, the mode stands for their number */
    uint64_t capabilities;     /* effective */
    int depth;                 /* of its pid namespace below ours */
    pid_t ids[PID_LEVELS_MAX]; /* its id in each of them, ours first */
};

/* These return a negative errno on failure. */
int proc_open(pid_t pid);
ssize_t proc_read(int proc, const char *name, char *text, size_t capacity); /* adds a NUL */
ssize_t proc_read_link(int proc, const char *name, char *text, size_t capacity);
int proc_read_status(int proc, struct proc_status *status);
FILE *proc_fopen(int proc, const char *name);

/* Identifies its pid namespace, or the one so many levels above that. 0 if there is none. */
ino_t proc_pid_namespace(int proc, int levels_up);

int proc_open_thread(int proc, pid_t tid);
/* Calls `visit` with each thread's open /proc/PID/task/TID. */
void proc_each_thread(int proc, void (*visit)(int task, pid_t tid, void *), void *argument);
/* 0 if it has ended. This never waits for the process. */
uint64_t proc_resident_bytes(int proc);

/* How many nanoseconds its time namespace puts CLOCK_MONOTONIC ahead of ours. */
int64_t proc_clock_shift(int proc);

/* Where a link such as "cwd" leads, as the process itself would spell it. False if to no file. */
bool proc_read_path(int proc, const char *link, struct path *path);
/* How much of that path is its mount point, or 0. The file system itself is not asked. */
size_t proc_find_mount(int proc, const char *path, char *fstype, size_t capacity);

/* Of one of our own descriptors, or 0. RHEL 8's statx does not tell. */
uint64_t proc_mount_id(int fd);

/* The next entry of /proc or of a task folder that is a number, or 0. */
pid_t proc_next_id(DIR *folder);
