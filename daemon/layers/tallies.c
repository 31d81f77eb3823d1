#include "tallies.h"

#include "call_event.h"

/* A place in the kernel's table that holds one of the process's tallies. */
struct watch {
    uint64_t place;
    const struct tally *tally;
    uint32_t use;
    bool file_is_closed;       /* so the next harvest is its last */
    struct watch *prev, *next; /* NULL once it can grow no more */
    UT_hash_handle hh;
    struct call_sums taken;
};

/* A job that reads small files leaves every place with a tally that is finished. */
struct watches {
    struct watch *by_place, *growing;
};

static int take_news(struct process *process, const struct tally *tally, struct watch *watch)
{
    struct call_sums *taken = &watch->taken;
    static const __u64 no_args[6];
    struct call_sums news = tally->sums;
    struct target target;
    const struct call_facts call = {
        .row = syscall_row(tally->header.nr),
        .start_ns = tally->interval_start_ns,
        .end_ns = tally->first_ns,
        .ret = -(int64_t)tally->error,
        .storage_bytes = tally->storage_is_known ? 0 : -1,
        .args = no_args,
        .targets = &target,
        .sums = &news,
    };

    if (news.calls <= taken->calls || !call.row || !(call.row->traits & TRAIT_SUMMABLE) ||
        call.row->has_two_files)
        return 0;
    int result = process_find_file(process, tally->file_id, &target);

    if (result)
        return result;
    news.calls -= taken->calls;
    news.ns -= taken->ns;
    news.bytes -= taken->bytes;
    news.storage_bytes -= taken->storage_bytes;
    *taken = tally->sums;
    watch->file_is_closed = target.file && LOAD(target.file->closed_ns);
    call_deliver(process, tally->header.audience, &call);
    return 0;
}

static void stop_harvesting(struct watches *watches, struct watch *watch)
{
    if (watch->prev)
        DL_DELETE(watches->growing, watch);
    watch->prev = NULL;
}

int tallies_read(struct process *process, const void *bytes, size_t size __attribute__((unused)))
{
    struct watches *watches = process->layer_state[LAYER_POSIX];
    struct allowance *memory = &process->share->memory;
    const struct tally *record = bytes;
    struct watch *watch;

    if (!kernel_tally(record->place))
        return -EINVAL;
    if (!watches)
        watches = process->layer_state[LAYER_POSIX] = NEW(struct watches);
    TABLE_FIND(watches->by_place, record->place, watch);
    int result = take_news(process, record, watch ?: &(struct watch){});

    if (result)
        return result;
    if (!watch) {
        watch = allowance_take(memory, sizeof(*watch));
        *watch = (struct watch){.place = record->place, .tally = kernel_tally(record->place)};
        TABLE_ADD(watches->by_place, place, watch);
    }
    watch->use = record->use + 1;
    watch->taken = (struct call_sums){};
    watch->file_is_closed = false;
    if (!record->keeps_place) {
        stop_harvesting(watches, watch);
        HASH_DEL(watches->by_place, watch);
        allowance_give_back(memory, watch, sizeof(*watch));
    } else if (!watch->prev) {
        DL_APPEND(watches->growing, watch);
    }
    return 0;
}

static int harvest(struct process *process, struct watch *watch)
{
    const struct tally *shared = watch->tally;
    uint64_t calls = LOAD(shared->sums.calls);
    struct tally tally = *shared;

    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    /* Its other sums may hold part of one more call, which the next harvest then lacks. */
    tally.sums.calls = calls;
    process->made_by_ns = tally.first_ns;
    return LOAD(shared->use) != watch->use ? -ESTALE : take_news(process, &tally, watch);
}

int tallies_harvest(struct process *process)
{
    struct watches *watches = process->layer_state[LAYER_POSIX];
    struct watch *watch, *following;
    int result = 0;

    DL_FOREACH_SAFE (watches ? watches->growing : NULL, watch, following) {
        bool is_last = watch->file_is_closed;
        int own = harvest(process, watch);

        result = own == -ESTALE ? result ?: own : own ?: result;
        if (is_last && !own)
            stop_harvesting(watches, watch);
    }
    return result;
}

void tallies_forget(struct process *process)
{
    struct watches *watches = process->layer_state[LAYER_POSIX];
    struct watch *watch, *following;

    HASH_ITER (hh, watches->by_place, watch, following) {
        HASH_DEL(watches->by_place, watch);
        allowance_give_back(&process->share->memory, watch, sizeof(*watch));
    }
    free(watches);
}
