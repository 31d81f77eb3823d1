/* From one process's records to the chores of its user's unwinder. */
#pragma once

#include "daemon/capture/process.h"
#include "daemon/unwinding/queue.h"

struct chores {
    struct image_header image; /* of its latest record */
    struct queue *queue;
    bool needs_survey;
    /* A child's first chores wait until other shards have passed on its parent's. */
    bool is_holding;
    struct chore *held;
    size_t held_size;
};

/* Every record that has such a header comes here first. False if its image has ended. */
bool chores_follow(struct chores *chores, struct process *process,
                   const struct image_header *image);
/* Takes over the reference. */
void chores_add(struct chores *chores, struct chore *chore);
void chores_tend(struct chores *chores, struct process *process);
void chores_end(struct chores *chores);

/* `size` is the record's. NULL if that is too small for what it says it holds. */
struct chore *chore_of_snapshot(const struct snapshot_record *record, size_t size);
