#include "stack_chores.h"

#include "daemon/unwinder/registers.h"

#define HOLD_NS (200 * NS_PER_MS)
#define HELD_SIZE_MAX (1 << 20)

static void release_held(struct chores *chores)
{
    chores->is_holding = false;
    chores->held_size = 0;
    for (struct chore *chore; (chore = chores->held);) {
        DL_DELETE(chores->held, chore);
        queue_add(chores->queue, chore);
    }
}

void chores_add(struct chores *chores, struct chore *chore)
{
    DL_APPEND(chores->held, chore);
    chores->held_size += sizeof(*chore) + chore->size;
    if (!chores->is_holding || chores->held_size > HELD_SIZE_MAX)
        release_held(chores);
}

void chores_end(struct chores *chores)
{
    release_held(chores);
    if (chores->queue)
        queue_add(chores->queue, chore_new(CHORE_END, &chores->image, 0));
    queue_drop(&chores->queue);
}

bool chores_follow(struct chores *chores, struct process *process, const struct image_header *image)
{
    bool is_first = !chores->image.header.process;
    bool is_same_user_now = !is_first && is_same_user(&image->user, &chores->image.user);
    bool is_new = !is_same_user_now || image->exec_id != chores->image.exec_id;

    if (!is_first && (int32_t)(image->exec_id - chores->image.exec_id) < 0)
        return false;
    /* What a child holds back stays in order before what its next program does. */
    if (is_new && is_same_user_now) {
        chores_add(chores, chore_new(CHORE_END, &chores->image, 0));
    } else if (is_new) {
        chores_end(chores);
        chores->queue = queue_hold(&image->user);
        chores->is_holding = is_first && image->parent && process->share->shard_count > 1;
    }
    chores->needs_survey |= is_new || image->mappings != chores->image.mappings;
    chores->image = *image;
    if (is_new && image->parent)
        chores_add(chores, chore_new(CHORE_IMAGE, image, 0));
    return true;
}

void chores_tend(struct chores *chores, struct process *process)
{
    const struct process_entry *entry = process->entry;

    if (chores->is_holding &&
        (share_progress(process->share, entry->shard % SHARE_SHARDS) > entry->start_ns ||
         now_ns() > entry->start_ns + HOLD_NS))
        release_held(chores);
    if (chores->needs_survey && !process->ending)
        chores_add(chores, chore_new(CHORE_SURVEY, &chores->image, 0));
    chores->needs_survey = false;
}

struct chore *chore_of_snapshot(const struct snapshot_record *record, size_t size)
{
    const char *part = (const char *)(record + 1), *stack = part + PYTHON_PART_MAX;
    size_t stack_size = (size_t)record->pages * STACK_PAGE;
    uint64_t start = record->registers.words[WORD_OF_REGISTER(REGISTER_SP)] - RED_ZONE;
    size_t unused = start % STACK_PAGE;

    if (!record->pages || record->pages > STACK_PAGES || record->python_size > PYTHON_PART_MAX ||
        size < sizeof(*record) + PYTHON_PART_MAX + stack_size)
        return NULL;
    struct chore *chore =
        chore_new(CHORE_SNAPSHOT, &record->image,
                  sizeof(struct stack_request) + record->python_size + stack_size - unused);
    struct stack_request *request = chore->bytes;

    *request = (struct stack_request){
        .image = IMAGE_ID(record->image.header.process, record->image.exec_id),
        .thread_pointer = record->thread_pointer,
        .stack_start = record->first_page + unused,
        .mappings = record->image.mappings,
        .python_size = record->python_size,
        .missing_pages = record->missing_pages,
        .registers = record->registers,
    };
    memcpy(mempcpy(request + 1, part, record->python_size), stack + unused, stack_size - unused);
    return chore;
}
