/*
 * The way from a shard to the disk: a bounded queue, a thread, and an agent process that writes
 * as the user. A folder that hangs holds up only that queue. What finds the disk full is held
 * and tried again until the output's end, so that a file never has a hole.
 */
#pragma once

#include "agent.h"
#include "ledger.h"

/* All the outputs of one recording. */
struct outbox {
    pthread_mutex_t mutex;
    pthread_cond_t progressed;
    struct output *outputs;
    struct ledger *ledger;
    uint64_t last_ticket;
};

struct lines {
    const char *text;
    size_t size;
};

struct chunk;
struct output_file;

void outbox_init(struct outbox *outbox, struct ledger *ledger);
/*
 * Waits until all that is queued by now is written, and closed files are out of the spool, as far
 * as there is room. False if an output makes no progress for `patience_ns`. Meanwhile, `tick` is
 * called each second.
 */
bool outbox_flush_ticking(struct outbox *outbox, uint64_t patience_ns, void (*tick)(void *),
                          void *argument);
/* Gives up after that long, even while the output makes progress. */
bool outbox_flush_within(struct outbox *outbox, uint64_t limit_ns);
/* Waits for every output to end, giving up on stalled ones. Nobody may hold one any more. */
void outbox_close(struct outbox *outbox, uint64_t patience_ns);

size_t outbox_queued_bytes(struct outbox *outbox);
/* Whether anything waits for room on a disk. The ledger then has a problem that says what. */
bool outbox_lacks_room(struct outbox *outbox);

/* Takes over the agent. The caller holds the first reference. */
int output_open(struct outbox *outbox, struct agent *agent, bool compress, struct output **output);
struct output *output_hold(struct output *output);
void output_drop(struct output *output);
bool output_compresses(const struct output *output);
bool output_is_backed_up(const struct output *output);

/* Whether it waits for room, and no more can be held. `file` may be NULL. */
bool output_file_is_backed_up(const struct output *output, const struct output_file *file);
/* `stem` is APP-PID, or NULL for exactly the file that the output was given. */
struct output_file *output_file_new(const char *stem);
/* Queues whole lines. The last write closes and frees the file. */
void output_write(struct output *output, struct output_file *file, struct lines lines,
                  uint64_t events, bool last);
/*
 * The same in two steps, for all but a file's last write. Any thread may take the second, and one
 * must do so soon: the rest of the queue waits for it.
 */
struct chunk *output_take_turn(struct output *output, struct output_file *file, uint64_t events);
void output_write_in_turn(struct output *output, struct chunk *turn, struct lines lines);
/* Queues the whole of a summary. `events` are lost if it cannot be written. */
void output_replace(struct output *output, const char *text, size_t size, uint64_t events,
                    bool last);
