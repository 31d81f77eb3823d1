#include "queue.h"

#define QUEUE_SIZE_MAX (32 << 20) /* for snapshots; the other chores may take as much again */
#define PATIENCE_NS (2 * NS_PER_SECOND)
#define PARENT_PATIENCE_NS (200 * NS_PER_MS)
#define POSTPONED_MAX 256
#define LOOK_AHEAD (8 * BATCH_MAX)
/* A stack costs far less in a batch. But a process that is new may be gone soon, with its files. */
#define GATHER_NS (100 * NS_PER_MS)
#define GATHER_SIZE (2 << 20)
#define CALM_NS NS_PER_SECOND
#define LINGER_NS NS_PER_SECOND /* an image that has ended may have a child that is yet to come */

struct queue {
    struct queue *prev, *next;
    struct image_user user;
    unsigned references;
    pthread_cond_t changed;
    struct chore *chores;
    size_t size;
    bool has_dropped_lesson;
    bool is_gathering; /* its thread will look soon, and need not be woken */
    /* The rest is its thread's. */
    struct unwinder unwinder;
    struct image *images;
    size_t mapping_count;
    struct chore *postponed;
    size_t postponed_count;
    uint64_t swept_ns;
    uint64_t stirred_ns, unwound_ns; /* when an image last changed, and last had a stack */
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct queue *queues;

struct chore *chore_new(enum chore_kind kind, const struct image_header *image, size_t size)
{
    struct chore *chore = NEW(struct chore);

    *chore = (struct chore){.kind = kind,
                            .references = 1,
                            .image = *image,
                            .size = size,
                            .bytes = size ? must(malloc(size)) : NULL};
    return chore;
}

struct chore *chore_hold(struct chore *chore)
{
    INCREASE(chore->references, 1);
    return chore;
}

void chore_drop(struct chore **chore)
{
    if (*chore && !INCREASE((*chore)->references, -1)) {
        free((*chore)->bytes);
        free((*chore)->unwound.text);
        free((*chore)->note);
        free(*chore);
    }
    *chore = NULL;
}

static void finish(struct chore *chore)
{
    free(chore->bytes);
    chore->bytes = NULL;
    STORE(chore->is_done, true);
    chore_drop(&chore);
}

static struct image *image_for(struct queue *queue, const struct image_header *header)
{
    uint64_t id = IMAGE_ID(header->header.process, header->exec_id);
    struct image *image, *parent;

    TABLE_FIND(queue->images, id, image);
    if (image)
        return image;
    image = image_new(id, &queue->user, -1, PATIENCE_NS);
    image->count_of_user = &queue->mapping_count;
    TABLE_FIND(queue->images, header->parent, parent);
    if (parent) {
        unwinder_survey(&queue->unwinder, parent);
        image_inherit(image, parent, header->mappings_at_fork);
    }
    TABLE_ADD(queue->images, id, image);
    return image;
}

static bool is_same_image(const struct image_header *a, const struct image_header *b)
{
    return a->header.process == b->header.process && a->exec_id == b->exec_id;
}

static void dequeue(struct queue *queue, struct chore *chore)
{
    DL_DELETE(queue->chores, chore);
    queue->size -= sizeof(*chore) + chore->size;
}

/* Whose events have not gone on without it. */
static bool is_wanted(const struct chore *chore)
{
    return LOAD(chore->references) > 1;
}

/* Adds the snapshots that follow the first in its image, and returns how many there are then. */
static size_t fill_batch(struct queue *queue, struct chore *batch[BATCH_MAX])
{
    LOCKED(&mutex);
    struct chore *chore, *following;
    size_t count = 1, seen = 0;

    DL_FOREACH_SAFE (queue->chores, chore, following) {
        if (queue->postponed || count == BATCH_MAX || ++seen > LOOK_AHEAD)
            break;
        if (!is_same_image(&chore->image, &batch[0]->image))
            continue;
        if (chore->kind != CHORE_SNAPSHOT || chore->image.mappings != batch[0]->image.mappings ||
            !is_wanted(chore))
            break;
        dequeue(queue, batch[count++] = chore);
    }
    return count;
}

static void unwind(struct queue *queue, struct image *image, struct chore *first)
{
    struct chore *batch[BATCH_MAX] = {first};
    struct stack_request *requests[BATCH_MAX];
    struct unwound unwound[BATCH_MAX];
    size_t count = fill_batch(queue, batch);
    bool is_mapped = image_catch_up(image, first->image.mappings);

    for (size_t i = 0; i < count; i++) {
        requests[i] = batch[i]->bytes;
        requests[i]->has_registers = is_mapped;
    }
    unwinder_unwind(&queue->unwinder, image, PARCEL_SNAPSHOT, requests, count, unwound);
    for (size_t i = 0; i < count; i++) {
        batch[i]->unwound = unwound[i];
        batch[i]->note = image->note ? copy_string(image->note) : NULL;
        if (i)
            finish(batch[i]);
    }
    queue->unwound_ns = now_ns();
}

/* What a job that has settled down brings. */
static bool is_routine(const struct chore *chore)
{
    return chore->kind == CHORE_SNAPSHOT || chore->kind == CHORE_LEARN;
}

static void work(struct queue *queue, struct chore *chore)
{
    struct image *image = image_for(queue, &chore->image);

    image->ended_ns = chore->kind == CHORE_END ? now_ns() : 0;
    if (!is_routine(chore))
        queue->stirred_ns = now_ns();
    if (chore->kind == CHORE_MAPPING)
        image_add_mapping(image, chore->bytes);
    else if (chore->kind == CHORE_SURVEY && image_catch_up(image, chore->image.mappings))
        unwinder_survey(&queue->unwinder, image);
    else if (chore->kind == CHORE_LEARN)
        unwinder_learn(&queue->unwinder, image, chore->bytes, chore->size);
    else if (chore->kind == CHORE_SNAPSHOT && is_wanted(chore))
        unwind(queue, image, chore);
}

/* Its parent's mappings may be on their way, through another shard. */
static bool must_wait(const struct queue *queue, const struct chore *chore)
{
    const struct image_header *header = &chore->image;
    struct image *image, *parent;

    TABLE_FIND(queue->images, IMAGE_ID(header->header.process, header->exec_id), image);
    TABLE_FIND(queue->images, header->parent, parent);
    return !image && header->parent && (!parent || parent->known < header->mappings_at_fork);
}

/* `chore` may be NULL. Those of one image are done in order. */
static void take_on(struct queue *queue, struct chore *chore)
{
    uint64_t now = now_ns();

    if (chore) {
        chore->taken_ns = now;
        DL_APPEND(queue->postponed, chore);
        queue->postponed_count++;
    }
    for (chore = queue->postponed; chore;) {
        if (must_wait(queue, chore) && now < chore->taken_ns + PARENT_PATIENCE_NS &&
            queue->postponed_count <= POSTPONED_MAX) {
            chore = chore->next;
            continue;
        }
        DL_DELETE(queue->postponed, chore);
        queue->postponed_count--;
        work(queue, chore);
        finish(chore);
        chore = queue->postponed;
    }
}

static void sweep(struct queue *queue)
{
    struct image *image, *following;
    uint64_t now = now_ns();

    if (now - queue->swept_ns < LINGER_NS)
        return;
    queue->swept_ns = now;
    HASH_ITER (hh, queue->images, image, following)
        if (image->ended_ns && now - image->ended_ns > LINGER_NS) {
            unwinder_forget(&queue->unwinder, image);
            HASH_DEL(queue->images, image);
            image_free(image);
        }
}

/* Returns false once nobody has any use for the queue. `chore` may be left NULL. */
static bool take_chore(struct queue *queue, struct chore **chore, bool *has_dropped_lesson)
{
    LOCKED(&mutex);

    if (!queue->chores) {
        uint64_t now = now_ns();

        queue->is_gathering =
            now - queue->stirred_ns > CALM_NS && now - queue->unwound_ns < GATHER_NS;
        wait_at_most(&queue->changed, &mutex,
                     queue->postponed      ? PARENT_PATIENCE_NS / 4
                     : queue->is_gathering ? GATHER_NS
                                           : LINGER_NS);
    }
    if ((*chore = queue->chores)) {
        dequeue(queue, *chore);
    } else if (!queue->references && !queue->images && !queue->postponed) {
        DL_DELETE(queues, queue);
        return false;
    }
    /* Once there is room, or it would be dropped again. */
    *has_dropped_lesson = queue->has_dropped_lesson && !queue->chores;
    queue->has_dropped_lesson &= !*has_dropped_lesson;
    return true;
}

static void *run_queue(void *argument)
{
    struct queue *queue = argument;
    struct chore *chore;
    bool has_dropped_lesson;

    while (take_chore(queue, &chore, &has_dropped_lesson)) {
        if (has_dropped_lesson) /* the next one has the kernel's walker say all anew */
            unwinder_end(&queue->unwinder);
        take_on(queue, chore);
        sweep(queue);
    }
    unwinder_end(&queue->unwinder);
    free(queue);
    return NULL;
}

struct queue *queue_hold(const struct image_user *user)
{
    LOCKED(&mutex);
    struct queue *queue;

    DL_FOREACH (queues, queue)
        if (is_same_user(&queue->user, user)) {
            queue->references++;
            return queue;
        }
    queue = NEW(struct queue);
    *queue =
        (struct queue){.user = *user, .references = 1, .unwinder = unwinder_for(user, PATIENCE_NS)};
    condition_init(&queue->changed);
    if (start_thread("dft-unwind", run_queue, queue)) {
        free(queue);
        return NULL;
    }
    DL_APPEND(queues, queue);
    return queue;
}

void queue_drop(struct queue **queue)
{
    LOCKED(&mutex);

    if (*queue)
        (*queue)->references--;
    *queue = NULL;
}

static bool enter(struct queue *queue, struct chore *chore)
{
    LOCKED(&mutex);

    if (chore->kind != CHORE_END &&
        queue->size > (chore->kind == CHORE_SNAPSHOT ? QUEUE_SIZE_MAX : 2 * QUEUE_SIZE_MAX)) {
        queue->has_dropped_lesson |= chore->kind == CHORE_LEARN;
        return false;
    }
    DL_APPEND(queue->chores, chore);
    queue->size += sizeof(*chore) + chore->size;
    if (!queue->is_gathering || !is_routine(chore) || queue->size > GATHER_SIZE)
        pthread_cond_signal(&queue->changed);
    return true;
}

void queue_add(struct queue *queue, struct chore *chore)
{
    if (!queue || !enter(queue, chore))
        finish(chore);
}
