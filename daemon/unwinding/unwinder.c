#include "unwinder.h"

#include "daemon/kernel/images.h"
#include "daemon/output/spawner.h"
#include "lib/base/deadline.h"
#include "visit.h"

#include <sys/param.h>
#include <sys/socket.h>

#define ANSWER_PATIENCE_NS (15 * NS_PER_SECOND) /* large debug files take seconds to open */
#define DEATH_PATIENCE_NS (20 * NS_PER_MS)
#define REST_NS NS_PER_SECOND
#define SHUN_NS (10 * NS_PER_SECOND)
#define TRIES 3
#define FILES_ASKED_MAX MAPPINGS_MAX
#define UNREAPED_MAX 32
#define LEAST_HEAP (64ull << 20) /* with less, it could not even read libc */

static uint64_t heap_max = LEAST_HEAP;

void unwinders_limit_memory(uint64_t bytes)
{
    STORE(heap_max, MAX(bytes, LEAST_HEAP));
}

struct unwinder unwinder_for(const struct image_user *user, uint64_t patience_ns)
{
    return (struct unwinder){.user = *user, .patience_ns = patience_ns, .socket = -1};
}

void unwinder_end(struct unwinder *unwinder)
{
    close_fd(&unwinder->socket);
    if (unwinder->pid > 0)
        kill_within(DEATH_PATIENCE_NS, UNWINDING_FOR(unwinder->user.uid), unwinder->pid);
    unwinder->pid = 0;
    free(unwinder->groups);
    unwinder->groups = NULL;
    unwinder->group_count = 0;
}

static int limit_waiting(const struct unwinder *unwinder)
{
    uint64_t now = now_ns(), end_ns = unwinder->deadline_ns ?: now + ANSWER_PATIENCE_NS;
    uint64_t us = end_ns > now ? (end_ns - now) / 1000 : 0;
    struct timeval limit = {us / 1000000, us % 1000000};

    if (!us)
        return -ETIMEDOUT;
    return setsockopt(unwinder->socket, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit)) ||
                   setsockopt(unwinder->socket, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit))
               ? -errno
               : 0;
}

static bool is_guest(const struct unwinder *unwinder)
{
    return !unwinder->user.is_plain && getuid() == 0;
}

static int start(struct unwinder *unwinder, const struct image *image)
{
    struct start_request request = {is_guest(unwinder) ? GUEST_ID : unwinder->user.uid,
                                    is_guest(unwinder) ? GUEST_ID : unwinder->user.gid,
                                    unwinder->patience_ns, LOAD(heap_max)};
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return -errno;
    AUTO_CLOSE int theirs = ends[1];

    unwinder->socket = ends[0];
    unwinder->births++;
    if ((unwinder->pid = spawner_spawn(CHILD_UNWINDER, (int[]){theirs, theirs, theirs})) < 0)
        return unwinder->pid;
    if (!is_guest(unwinder))
        unwinder->groups = image_find_groups(image, &unwinder->group_count);
    const struct iovec parts[] = {PART(request),
                                  {unwinder->groups, unwinder->group_count * sizeof(gid_t)}};

    return limit_waiting(unwinder) ?: parcel_send(unwinder->socket, PARCEL_START, parts, 2, NULL);
}

/* Only if the process has all of its groups too, or two such could restart it in turn for ever. */
static bool lacks_groups_of(const struct unwinder *unwinder, const struct image *image)
{
    size_t count = 0, common = 0;
    AUTO_FREE gid_t *groups = is_guest(unwinder) ? NULL : image_find_groups(image, &count);

    /* The kernel keeps them sorted. */
    for (size_t i = 0; i < count && common < unwinder->group_count; i++)
        common += groups[i] == unwinder->groups[common];
    return common == unwinder->group_count && count > common;
}

static ssize_t index_of(const struct image *image, uint64_t id)
{
    for (size_t i = 0; i < image->count; i++)
        if (image->mappings[i].id == id)
            return i;
    return -1;
}

static int give_file(struct unwinder *unwinder, struct image *image, uint64_t id)
{
    ssize_t index = index_of(image, id);

    if (index < 0)
        return -EPROTO;
    const struct mapped_file *file = image->files[index];
    struct file_answer answer = {file->inode, file->size, file->modified_s, false, ""};
    AUTO_CLOSE int fd = image_open_file(image, index, &answer.is_certain);
    AUTO_CLOSE int root = image_open_root(image);

    snprintf(answer.path, sizeof(answer.path), "%s", file->path);
    return parcel_send(unwinder->socket, PARCEL_FILE, &PART(answer), 1, (int[]){root, fd});
}

/* Returns -EOWNERDEAD if the next one is likely to do better. */
static int heed(struct unwinder *unwinder, struct image *image, const struct last_words *words)
{
    ssize_t index = index_of(image, words->culprit);
    uint64_t until_ns = now_ns() + SHUN_NS;

    if (words->culprit == IN_MEMORY)
        image->memory_shunned_until_ns = until_ns;
    else if (index >= 0)
        unwinder->shunned[unwinder->shunning++ % SHUNNED_MAX] =
            (struct shunned){image->files[index]->device,
                             words->has_hung ? 0 : image->files[index]->inode, until_ns};
    else
        return -EPIPE;
    return -EOWNERDEAD;
}

static int await(struct unwinder *unwinder, struct image *image, enum parcel_kind kind,
                 size_t least_size, struct parcel *parcel)
{
    for (int asked = 0; asked < FILES_ASKED_MAX; asked++) {
        int result = (unwinder->deadline_ns ? limit_waiting(unwinder) : 0)
                         ?: parcel_receive(unwinder->socket, ANSWERS_SIZE_MAX, false, parcel);

        if (result || (parcel->kind == kind && parcel->size >= least_size))
            return result;
        if (parcel->kind == PARCEL_LAST_WORDS && parcel->size == sizeof(struct last_words))
            return heed(unwinder, image, (const struct last_words *)parcel->bytes);
        if (parcel->kind != PARCEL_NEED_FILE || parcel->size != sizeof(uint64_t))
            break;
        if ((result = give_file(unwinder, image, *(const uint64_t *)parcel->bytes)))
            return result;
    }
    return -EPROTO;
}

static void pardon(struct unwinder *unwinder, struct image *image)
{
    uint64_t now = now_ns();

    for (struct shunned *file = unwinder->shunned; file < unwinder->shunned + SHUNNED_MAX; file++)
        if (file->until_ns && file->until_ns < now) {
            file->until_ns = 0;
            unwinder->shunning += SHUNNED_MAX;
        }
    if (image->memory_shunned_until_ns && image->memory_shunned_until_ns < now)
        image->memory_shunned_until_ns = image->told_to = 0;
}

static void mark_shunned(const struct unwinder *unwinder, struct image *image)
{
    for (size_t i = 0; i < image->count; i++) {
        image->mappings[i].flags &= ~MAPPING_IS_SHUNNED;
        for (const struct shunned *file = unwinder->shunned; file < unwinder->shunned + SHUNNED_MAX;
             file++)
            if (file->until_ns && file->device == image->files[i]->device &&
                (!file->inode || file->inode == image->files[i]->inode))
                image->mappings[i].flags |= MAPPING_IS_SHUNNED;
    }
}

static void take_interpreter(struct image *image, struct interpreter_answer *answer)
{
    answer->note[NOTE_MAX - 1] = '\0';
    if (*answer->note && !image->note)
        image->note = copy_string(answer->note);
    if (image->proc < 0 &&
        (answer->news == INTERPRETER_FOUND ||
         (answer->news == INTERPRETER_INHERITED && !kernel_has_layout(image->id))))
        kernel_set_layout(image->id, &answer->layout);
}

static int introduce(struct unwinder *unwinder, struct image *image)
{
    AUTO_PARCEL struct parcel parcel = NO_PARCEL;

    if (unwinder->socket >= 0 && !image->told_to && lacks_groups_of(unwinder, image))
        unwinder_end(unwinder);
    if (unwinder->socket < 0 &&
        (now_ns() < unwinder->resting_until_ns ||
         overdue_work_of(UNWINDING_FOR(unwinder->user.uid)) >= UNREAPED_MAX))
        return -ENOTCONN;
    int result = unwinder->socket < 0    ? start(unwinder, image)
                 : unwinder->deadline_ns ? limit_waiting(unwinder)
                                         : 0;

    pardon(unwinder, image);
    bool is_known = image->told_to == unwinder->births;

    if (result || (is_known && !image->has_news && image->told_shunning == unwinder->shunning))
        return result;
    AUTO_CLOSE int memory =
        is_known || image->memory_shunned_until_ns ? -1 : image_open_memory(image);
    struct image_request request = {image->id, image->parent};
    const struct iovec parts[] = {PART(request),
                                  {image->mappings, image->count * sizeof(struct mapping)}};

    mark_shunned(unwinder, image);
    image->told_to = unwinder->births;
    image->told_shunning = unwinder->shunning;
    image->has_news = false;
    image->parent = 0; /* a later unwinder has missed what the two had in common */
    result = parcel_send(unwinder->socket, PARCEL_IMAGE, parts, 2, (int[]){memory, -1})
                 ?: await(unwinder, image, PARCEL_INTERPRETER, sizeof(struct interpreter_answer),
                          &parcel);
    if (!result)
        take_interpreter(image, (struct interpreter_answer *)parcel.bytes);
    return result;
}

/* Returns whether to try again at once. */
static bool has_died_helpfully(struct unwinder *unwinder, int result)
{
    if (!result || result == -ENOTCONN)
        return false;
    unwinder_end(unwinder);
    if (result != -EOWNERDEAD)
        unwinder->resting_until_ns = now_ns() + REST_NS;
    return result == -EOWNERDEAD;
}

void unwinder_survey(struct unwinder *unwinder, struct image *image)
{
    for (int i = 0; i < TRIES && has_died_helpfully(unwinder, introduce(unwinder, image)); i++)
        ;
}

void unwinder_learn(struct unwinder *unwinder, struct image *image, const void *bytes, size_t size)
{
    const struct iovec parts[] = {PART(image->id), {(void *)bytes, size}};

    has_died_helpfully(unwinder,
                       introduce(unwinder, image)
                           ?: parcel_send(unwinder->socket, PARCEL_LEARN, parts, 2, NULL));
}

void unwinder_forget(struct unwinder *unwinder, const struct image *image)
{
    if (unwinder->socket >= 0 && image->told_to == unwinder->births)
        has_died_helpfully(unwinder,
                           parcel_send(unwinder->socket, PARCEL_FORGET, &PART(image->id), 1, NULL));
}

/* Returns how many bytes it has taken: none if there is no answer. */
static size_t take_answer(struct image *image, const char *bytes, size_t size,
                          struct unwound *unwound)
{
    const size_t head = sizeof(unwound->answer);

    *unwound = (struct unwound){};
    if (size <= head)
        return 0;
    size_t length = strnlen(bytes + head, MIN(size - head, STACK_TEXT_MAX));

    memcpy(&unwound->answer, bytes, head);
    unwound->text = length ? must(strndup(bytes + head, length)) : NULL;
    if (unwound->answer.is_misfit && !image->note)
        image->note = copy_string(PYTHON_MISFIT_NOTE);
    return MIN(size, head + PADDED(length + 1));
}

void unwinder_unwind(struct unwinder *unwinder, struct image *image, enum parcel_kind kind,
                     struct stack_request *const *requests, size_t count, struct unwound *unwound)
{
    AUTO_PARCEL struct parcel parcel = NO_PARCEL;
    struct iovec parts[BATCH_MAX];
    int result, tries = 0;

    for (size_t i = 0; i < count; i++)
        parts[i] = (struct iovec){requests[i], PADDED(requests[i]->size)};
    do
        result = introduce(unwinder, image)
                     ?: parcel_send(unwinder->socket, kind, parts, count, NULL)
                     ?: await(unwinder, image, PARCEL_STACK, sizeof(struct stack_answer), &parcel);
    while (has_died_helpfully(unwinder, result) && ++tries < TRIES);
    for (size_t i = 0, at = 0; i < count; i++)
        at += take_answer(image, result ? "" : parcel.bytes + at, result ? 0 : parcel.size - at,
                          &unwound[i]);
}
