#include "stack_chores.h"

#include "daemon/unwinder/registers.h"

void chores_end(struct chores *chores)
{
    if (chores->queue)
        queue_add(chores->queue, chore_new(CHORE_END, &chores->image, 0));
    queue_drop(&chores->queue);
}

bool chores_follow(struct chores *chores, const struct image_header *image)
{
    bool is_new = !chores->queue || image->exec_id != chores->image.exec_id ||
                  !is_same_user(&image->user, &chores->image.user);

    if (chores->queue && (int32_t)(image->exec_id - chores->image.exec_id) < 0)
        return false;
    if (is_new) {
        struct queue *queue = queue_hold(&image->user);

        chores_end(chores);
        chores->queue = queue;
    }
    chores->needs_survey |= is_new || image->mappings != chores->image.mappings;
    chores->image = *image;
    if (is_new && image->parent)
        queue_add(chores->queue, chore_new(CHORE_IMAGE, image, 0));
    return true;
}

void chores_tend(struct chores *chores)
{
    if (chores->needs_survey)
        queue_add(chores->queue, chore_new(CHORE_SURVEY, &chores->image, 0));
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
    size_t whole = sizeof(struct stack_request) + record->python_size + stack_size - unused;
    struct chore *chore = chore_new(CHORE_SNAPSHOT, &record->image, PADDED(whole));
    struct stack_request *request = chore->bytes;

    *request = (struct stack_request){
        .image = IMAGE_ID(record->image.header.process, record->image.exec_id),
        .size = whole,
        .thread_pointer = record->thread_pointer,
        .stack_start = record->first_page + unused,
        .mappings = record->image.mappings,
        .python_size = record->python_size,
        .missing_pages = record->missing_pages,
        .registers = record->registers,
    };
    memcpy(mempcpy(request + 1, part, record->python_size), stack + unused, stack_size - unused);
    memset((char *)request + whole, 0, PADDED(whole) - whole);
    return chore;
}
