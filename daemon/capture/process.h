/* A process that is captured, once, for all its recordings. Only its shard's thread touches it. */
#pragma once

#include "daemon/kernel/tables.h"
#include "share.h"
#include "target.h"

#define FILE_CACHE_SIZE 32
#define FILE_CACHE_SLOT(id) (MUTE_SLOT(id) % FILE_CACHE_SIZE)

#define foreach_place(place, audience)                                                      \
    for (unsigned left_ = (audience), place; left_ && (place = __builtin_ctz(left_), true); \
         left_ &= left_ - 1)

struct process {
    struct process *prev, *next;
    uint32_t serial;
    const struct process_entry *entry;
    struct share *share;
    bool ending; /* its fate was known before the last drain */

    uint8_t audience; /* the places that have a member */
    struct member *members[PLACES];
    void *layer_state[LAYER_COUNT];
    struct process_meter *meter;
    uint64_t mounts_key; /* of its table of mounts, as of that exec */
    uint32_t mounts_exec_id;
    uint32_t heard_exec_id; /* of the last program whose probe has announced a thread */

    uint64_t lost_taken;
    uint64_t lost_seen, lost_seen_ns; /* and when that count was first seen */

    /* Records that wait, with all after them, for a file that another shard has yet to announce. */
    struct parked_record *parked;
    uint64_t made_by_ns;             /* the record being read is no later than this */
    uint64_t others_parked_ns;       /* the oldest record that the rest of its shard has parked */
    uint64_t awaited_id, awaited_ns; /* and since when */
    uint64_t impatient_until_ns;     /* records up to then wait no more */
    uint64_t held_at_ns;             /* if not 0, its shard's progress stops here */
    bool has_missed_a_tally;         /* at the last harvest */

    uint64_t drained_ns; /* all of its records from before this have been seen */
    bool is_behind;      /* the last harvest has left some for the next */
    /* Brings events that lie in its own memory into order with the kernel's, from that time on. */
    void (*deliver_earlier)(struct process *process, uint64_t until_ns);
    uint64_t earliest_held_ns;

    struct file *file_cache[FILE_CACHE_SIZE], *evicted;
};

/* Events that the kernel has dropped. */
struct loss {
    uint64_t count;
    uint64_t start_ns, end_ns;
};

struct process *process_new(struct share *share, const struct process_entry *entry);
void process_free(struct process *process);

/* When it ended, or else now. */
static inline uint64_t process_end_ns(const struct process *process)
{
    return LOAD(process->entry->fate) ? process->entry->end_ns : now_ns();
}

static inline bool process_has_had(const struct process *process, enum layer_id layer)
{
    foreach_place (place, process->audience)
        if (LOAD(process->entry->places[place].layers_ever) >> layer & 1)
            return true;
    return false;
}

/* The layer may be off by now, if its recording is stopping. */
static inline bool process_may_want_stacks(const struct process *process)
{
    return process->layer_state[LAYER_STACKS] || process->entry->audiences[LAYER_STACKS];
}

int process_look_up_file(struct process *process, uint64_t id, struct target *target);

/*
 * Fills in a target that is an open file. It holds until two more have been found. -EAGAIN if the
 * record must be read again later.
 */
static inline int process_find_file(struct process *process, uint64_t id, struct target *target)
{
    struct file *file = process->file_cache[FILE_CACHE_SLOT(id)];

    *target = (struct target){.file = file};
    return file && file->id == id && !LOAD(file->is_superseded)
               ? 0
               : process_look_up_file(process, id, target);
}

/* The same for any target of a call. `bytes` is its path. */
int process_find_target(struct process *process, const struct target_record *record,
                        const char *bytes, struct target *target);
/* Takes over the reference. A file past its share's allowance stays unknown. */
void process_add_file(struct process *process, struct file *file);

/* What a gap record tells of, less what has been taken meanwhile. */
struct loss process_take_gap(struct process *process, const struct gap_record *record);
/* All that no gap record has brought. */
struct loss process_take_loss(struct process *process, uint64_t end_ns);
/* The same, once it is over: its thread has ended, or sleeps. */
struct loss process_take_quiet_loss(struct process *process, uint64_t time_ns);
