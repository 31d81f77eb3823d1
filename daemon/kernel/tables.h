/*
 * The kernel programs' tables. Any thread may read them, but only the transitions here change
 * them. docs/architecture.md draws the states.
 */
#pragma once

#include "bpf/tables.h"
#include "lib/base/basics.h"

/* Call it once the programs are loaded. */
void kernel_map_tables(void);

/* Shares. */

const struct share_entry *kernel_share(unsigned share);
void kernel_open_share(unsigned share, unsigned shard_count, size_t ring_size);
/* Sets how much of each table it may take, from what the others hold now. */
void kernel_allot(unsigned share, bool is_unlimited);
/* The kernel wakes a calm shard as soon as one of its processes begins or runs a new program. */
void kernel_set_calm(unsigned share, unsigned shard, bool is_calm);
/* Forgets its threads and files. It has no process left. */
void kernel_close_share(unsigned share);

/* Recordings. */

const struct recording_entry *kernel_recording(uint32_t serial);
void kernel_open_recording(const struct recording_entry *entry);
void kernel_limit_processes(uint32_t recording, uint32_t limit);
/* No process joins it from now on. */
void kernel_close_recording(uint32_t recording);
/* -EMLINK if too many recordings do already. */
int kernel_watch_cgroup(uint32_t recording, int cgroup);
void kernel_unwatch_cgroup(uint32_t recording);
void kernel_note_lost_name(uint32_t recording);
void kernel_mute(uint32_t recording, uint64_t file_id);
void kernel_unmute_all(uint32_t recording);

/* Processes. A `proc` is an open /proc/PID. */

/* NULL if it has been released. */
const struct process_entry *kernel_process(uint32_t serial);
/* For walking a share's, or a recording's: the first at or after `*slot`, or NULL. */
const struct process_entry *kernel_next_of_share(unsigned share, unsigned *slot);
const struct process_entry *kernel_next_of_recording(uint32_t recording, unsigned *slot);

#define foreach_process_of(kind, entry, which) \
    for (unsigned slot_ = 0; ((entry) = kernel_next_of_##kind(which, &slot_)); slot_++)

/* The recording's place in the process, or -1. */
int kernel_place_of(const struct process_entry *entry, uint32_t recording);
uint16_t kernel_layers_at(const struct process_entry *entry, int place);
/* Whether it is alive, in the recording, and not paused there. */
bool kernel_runs_in(const struct process_entry *entry, uint32_t recording);

/*
 * Gives the process a place, with no layers yet, and captures it in `share` if it is in none.
 * Returns its serial, or a negative errno.
 */
int kernel_join(int proc, uint32_t recording, unsigned share);
/* Its children join too from now on. Also changes the layers of one that is admitted. */
void kernel_admit(uint32_t process, uint32_t recording, uint16_t layers);
/* Not even the calls in flight are recorded any more. */
void kernel_dismiss(uint32_t process, uint32_t recording);
/* Frees the place. Returns whether it was the last, in which case no hook finds the process. */
bool kernel_leave(uint32_t process, uint32_t recording);
void kernel_release(uint32_t process);
/* When the first loss that has not been marked began, or 0. The next loss sets it anew. */
uint64_t kernel_take_loss_start(uint32_t process);
/* Its threads forget the files that they have cached. */
void kernel_expire_files(uint32_t process);

/* The serial of a process that is captured, or a negative errno. */
int kernel_find(int proc);
/* Whether `proc` is that process, and the recording's owner may still look into it. */
bool kernel_vouches_for(int proc, uint32_t process, uint32_t recording);
/* The same, and the owner could trace it now: it may have forbidden that since it joined. */
bool kernel_allows_tracing(int proc, uint32_t process, uint32_t recording);
/* Its /proc/PID, if the kernel vouches for it. */
int kernel_open_process(const struct process_entry *entry, uint32_t recording);
/* Ends the entries of processes and threads that are gone, in case their hooks were skipped. */
void kernel_sweep(void);

/* Threads, files and tallies. */

/* The first that is in use, from `*slot` on, or NULL. */
const struct thread_entry *kernel_next_thread(unsigned *slot);

#define foreach_thread(entry) \
    for (unsigned slot_ = 0; ((entry) = kernel_next_thread(&slot_)); slot_++)

/* Sends its usage to the summaries that it is in. `task` is its /proc/PID/task/TID. */
void kernel_measure_thread(int task, uint32_t process);
/* For when the hooks are off, and the threads will exit unseen. */
void kernel_release_threads(void);
/*
 * Whether a file is still open under that id. If it has been closed, the kernel forgets it; -EAGAIN
 * if it may have forgotten a new file instead.
 */
int kernel_check_file(unsigned share, uint64_t address, uint64_t id);
void kernel_forget_file(unsigned share, uint64_t address);
/* NULL if there is no such place. */
const struct tally *kernel_tally(unsigned place);
