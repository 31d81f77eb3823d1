#include "tray.h"

#include <sys/eventfd.h>
#include <sys/param.h>

/* Its turn keeps the output, and so the recording and its style, from ending. */
struct left_draft {
    struct left_draft *prev, *next;
    struct draft draft;
    struct output *output;
    struct chunk *turn;
};

static __thread struct tray *in_use;
static __thread unsigned capacity;

void tray_begin_use(struct tray *tray, unsigned shard_count)
{
    in_use = tray;
    capacity = MIN(shard_count, TRAY_DRAFTS_MAX); /* one for each, while this shard does one too */
}

void tray_end_use(void)
{
    in_use = NULL;
}

bool tray_is_in_use(void)
{
    return in_use;
}

/* Returns how many there are now. */
static unsigned add(struct tray *tray, struct left_draft *left)
{
    LOCKED(&tray->mutex);

    DL_APPEND(tray->drafts, left);
    if (tray->sleeper_count) /* the last to sleep has the warmest caches */
        eventfd_write(tray->sleepers[--tray->sleeper_count], 1);
    return ++tray->draft_count;
}

void tray_leave(const struct draft *draft, struct output *output, struct chunk *turn)
{
    struct left_draft *left = NEW(struct left_draft);

    *left = (struct left_draft){.draft = *draft, .output = output, .turn = turn};
    if (add(in_use, left) > capacity)
        tray_finish_one(in_use);
}

static struct left_draft *take_oldest(struct tray *tray)
{
    LOCKED(&tray->mutex);
    struct left_draft *left = tray->drafts;

    if (left) {
        DL_DELETE(tray->drafts, left);
        tray->draft_count--;
    }
    return left;
}

bool tray_finish_one(struct tray *tray)
{
    AUTO_FREE struct left_draft *left = take_oldest(tray);
    AUTO_FREE char *memory = NULL;

    if (!left)
        return false;
    output_write_in_turn(left->output, left->turn, draft_write_out(&left->draft, &memory));
    free(left->draft.text);
    return true;
}

void tray_wake_sleepers(struct tray *tray)
{
    LOCKED(&tray->mutex);

    while (tray->sleeper_count)
        eventfd_write(tray->sleepers[--tray->sleeper_count], 1);
}

bool tray_begin_sleep(struct tray *tray, int wake_fd)
{
    LOCKED(&tray->mutex);

    if (!tray->drafts)
        tray->sleepers[tray->sleeper_count++] = wake_fd;
    return !tray->drafts;
}

void tray_end_sleep(struct tray *tray, int wake_fd)
{
    LOCKED(&tray->mutex);

    for (unsigned i = 0; i < tray->sleeper_count; i++)
        if (tray->sleepers[i] == wake_fd)
            tray->sleepers[i] = tray->sleepers[--tray->sleeper_count];
}
