/* From one process's records to the chores of its user's unwinder. */
#pragma once

#include "daemon/unwinding/queue.h"

struct chores {
    struct image_header image; /* of its latest record */
    struct queue *queue;
    bool needs_survey;
};

/* Every record that has such a header comes here first. False if its image has ended. */
bool chores_follow(struct chores *chores, const struct image_header *image);
/* Has a new program or library searched for an interpreter. */
void chores_tend(struct chores *chores);
void chores_end(struct chores *chores);

/* `size` is the record's. NULL if that is too small for what it says it holds. */
struct chore *chore_of_snapshot(const struct snapshot_record *record, size_t size);
