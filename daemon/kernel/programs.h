/* The loaded kernel programs, and the tables that they share with us. */
#pragma once

#include "bpf/records.h"
#include "lib/base/failure.h"
#include "ring.h"

struct kernel {
    const char *variant;
    bool covers_io_uring, covers_faults;
    struct bpf_object *object;
    struct shared_state *shared;
    struct process_entry *processes;
    struct thread_entry *threads;
    const struct tally *tallies;
    unsigned tally_count;
    unsigned shard_count;
    struct ring rings[MAX_SHARDS];
};

extern struct kernel kernel;

/* The variant's own spelling of its name, or NULL if there is none such. */
const char *kernel_variant_named(const char *name);

/* With no `variant`, the first that suits this kernel and loads. Attaches nothing. */
int kernel_load(const char *variant, unsigned shard_count, size_t ring_size,
                struct failure *failure);

/* Returns what the command does, or a negative errno. */
int kernel_command(enum command command, uint64_t subject, uint64_t recording);

/* Whether `proc` is that process, and its recording's owner may still look into it. */
bool kernel_vouches_for(int proc, uint32_t serial);
/* Its /proc/PID, if so. */
int kernel_open_process(const struct process_entry *entry);
/* Ends the entries of processes and threads that are gone, in case their hooks were skipped. */
void kernel_sweep(void);

/* Whether a file is still open under that id. If it has been closed, the kernel forgets it. */
bool kernel_holds_file(uint32_t recording, uint64_t address, uint64_t id);
void kernel_forget_file(uint32_t recording, uint64_t address);
/* Those that are left once its last process is released. */
void kernel_forget_files(uint32_t recording);
/* Call it once the recording admits no more processes. */
void kernel_forget_detours(uint32_t recording);

static inline struct recording_entry *kernel_recording(uint32_t serial)
{
    return &kernel.shared->recordings[RECORDING_SLOT(serial)];
}

/* A process's entry, or NULL if its slot has been released. */
struct process_entry *kernel_process(uint32_t serial);
/* For walking a recording's processes: the first at or after `*slot`, or NULL. */
struct process_entry *kernel_next_process(uint32_t recording, unsigned *slot);

bool kernel_any_process_runs(uint32_t recording);

#define kernel_foreach_process(entry, recording) \
    for (unsigned slot_ = 0; ((entry) = kernel_next_process(recording, &slot_)); slot_++)
