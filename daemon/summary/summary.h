/* A whole recording in one small trace; docs/summaries.md has the format. Any thread may use it. */
#pragma once

#include "counts.h"
#include "daemon/pfw/trace_state.h"

/* The rows that an open file's calls go to. All zeroes has none. */
struct summary_rows {
    uint32_t generation;
    unsigned mount;
    struct folder_row *folder;
    struct file_row *file;
};

/* Where a call's file lies. */
struct location {
    const char *path;        /* as the program gave it; NULL if there is no file */
    const char *kernel_path; /* it begins with the mount point */
    size_t mount_length;     /* 0 if that is unknown */
    const char *fstype;
};

struct summary_call {
    const struct event *event;
    const struct counted_call *counted;
    uint64_t start_ns;
    uint32_t pid, tid;
    const char *program;
};

struct summary_text {
    char *text;
    size_t size;
    uint64_t calls;
};

/* Continues an earlier one, if the settings bring it. */
struct summary *summary_new(const struct trace_style *style, const struct dft_message *settings);
void summary_free(struct summary *summary);
size_t summary_memory(struct summary *summary);

void summary_count(struct summary *summary, const struct summary_call *call,
                   const struct location *location, struct summary_rows *rows);
void summary_add_program(struct summary *summary, const char *program, const struct usage *usage);
void summary_add_threads(struct summary *summary, const char *program, const char *name,
                         const struct usage *usage, bool knows_runnable);
void summary_add_loss(struct summary *summary, uint64_t start_ns, uint64_t end_ns, uint64_t events);
/* The job has run unrecorded until now: from then, or from the summary that this continues. */
void summary_mark_gap(struct summary *summary, uint64_t since_wall_ns);
/* The first that is not empty stands. */
void summary_name_job(struct summary *summary, const char *job_id);
void summary_name_user(struct summary *summary, uint32_t uid);

/* The busiest, as a ledger lists them. */
json_t *summary_list_files(struct summary *summary);
/* `reason` is why the recording has stopped, or NULL. The caller frees the text. */
struct summary_text summary_write(struct summary *summary, const struct omissions *omissions,
                                  const char *reason, bool is_complete);
