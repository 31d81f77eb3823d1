#include "process.h"

#include "app_name.h"

#include <sys/param.h>

#define ANNOUNCEMENT_PATIENCE_NS (500 * NS_PER_MS)
#define GAP_QUIET_NS (200 * NS_PER_MS)

struct process *process_new(struct share *share, const struct process_entry *entry)
{
    struct process *process = allowance_take(&share->memory, sizeof(*process));

    *process = (struct process){.serial = entry->serial, .entry = entry, .share = share};
    app_name_note(entry->serial, entry->parent, NULL);
    return process;
}

void process_free(struct process *process)
{
    for (int i = 0; i < FILE_CACHE_SIZE; i++)
        file_drop(&process->file_cache[i]);
    file_drop(&process->evicted);
    allowance_give_back(&process->share->memory, process, sizeof(*process));
}

static void cache(struct process *process, struct file *file)
{
    struct file **slot = &process->file_cache[FILE_CACHE_SLOT(file->id)];

    if (*slot) {
        file_drop(&process->evicted);
        process->evicted = *slot;
    }
    *slot = file;
}

/* The record that opened the file was made before ours, but may be on another shard, or parked. */
static bool may_yet_be_announced(struct process *process, uint64_t id)
{
    struct share *share = process->share;

    if (share->shard_count == 1 || process->made_by_ns < process->impatient_until_ns ||
        (process->made_by_ns < share_progress(share, process->entry->shard % SHARE_SHARDS) &&
         process->made_by_ns <= process->others_parked_ns) ||
        allowance_is_spent(&share->memory))
        return false;
    /* While it is held, the wait runs on: tallies may ask for two files in turn. */
    if (!process->awaited_id || (process->awaited_id != id && !process->held_at_ns)) {
        process->awaited_id = id;
        process->awaited_ns = now_ns();
    } else if (now_ns() - process->awaited_ns > ANNOUNCEMENT_PATIENCE_NS) {
        process->impatient_until_ns = now_ns();
        process->awaited_id = 0;
    }
    return process->awaited_id;
}

int process_look_up_file(struct process *process, uint64_t id, struct target *target)
{
    struct file *file = id > UNANNOUNCED ? files_find(&process->share->files, id) : NULL;

    *target = (struct target){.file = file, .is_unknown = !file && id != NOT_A_FILE};
    if (file)
        cache(process, file);
    return !file && id > UNANNOUNCED && may_yet_be_announced(process, id) ? -EAGAIN : 0;
}

int process_find_target(struct process *process, const struct target_record *record,
                        const char *bytes, struct target *target)
{
    bool is_absolute =
        record->path.typed && bytes[record->path.walked] == '/' && !record->path.in_root;
    int result = process_find_file(process, is_absolute ? NOT_A_FILE : record->file_id, target);

    target->path = record->path;
    target->bytes = bytes;
    return result;
}

void process_add_file(struct process *process, struct file *file)
{
    if (allowance_is_spent(&process->share->memory)) {
        files_disown(&process->share->files, file->id);
        file_drop(&file);
        return;
    }
    files_add(&process->share->files, file);
    cache(process, file);
}

struct loss process_take_gap(struct process *process, const struct gap_record *record)
{
    uint64_t untaken = LOAD(process->entry->lost) - process->lost_taken;
    uint64_t count = MIN(record->count, untaken);

    if (count == untaken)
        kernel_take_loss_start(process->serial);
    process->lost_taken += count;
    return (struct loss){count, record->start_ns, record->end_ns};
}

struct loss process_take_loss(struct process *process, uint64_t end_ns)
{
    uint64_t start_ns = kernel_take_loss_start(process->serial);
    uint64_t count = LOAD(process->entry->lost) - process->lost_taken;

    process->lost_taken += count;
    return (struct loss){count, MIN(start_ns ?: end_ns, end_ns), end_ns};
}

struct loss process_take_quiet_loss(struct process *process, uint64_t time_ns)
{
    uint64_t lost = LOAD(process->entry->lost);

    if (lost != process->lost_seen) {
        process->lost_seen = lost;
        process->lost_seen_ns = time_ns;
    }
    return lost != process->lost_taken && time_ns - process->lost_seen_ns > GAP_QUIET_NS
               ? process_take_loss(process, process->lost_seen_ns)
               : (struct loss){};
}
