#include "tallies.h"

#include "call_event.h"

/* A place in the kernel's table that holds one of the process's tallies. */
struct watch {
    uint64_t place;
    const struct tally *tally;
    uint32_t use;
    struct call_sums taken;
    UT_hash_handle hh;
};

static int take_news(struct process *process, const struct tally *tally, struct call_sums *taken)
{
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
    call_deliver(process, tally->header.audience, &call);
    return 0;
}

int tallies_read(struct process *process, const void *bytes, size_t size __attribute__((unused)))
{
    struct watch *watches = process->layer_state[LAYER_POSIX], *watch;
    struct allowance *memory = &process->share->memory;
    const struct tally *record = bytes;

    if (!kernel_tally(record->place))
        return -EINVAL;
    TABLE_FIND(watches, record->place, watch);
    int result = take_news(process, record, watch ? &watch->taken : &(struct call_sums){});

    if (result)
        return result;
    if (!watch) {
        watch = allowance_take(memory, sizeof(*watch));
        watch->place = record->place;
        watch->tally = kernel_tally(record->place);
        TABLE_ADD(watches, place, watch);
    }
    watch->use = record->use + 1;
    watch->taken = (struct call_sums){};
    if (!record->keeps_place) {
        HASH_DEL(watches, watch);
        allowance_give_back(memory, watch, sizeof(*watch));
    }
    process->layer_state[LAYER_POSIX] = watches;
    return 0;
}

int tallies_harvest(struct process *process)
{
    int result = 0;

    for (struct watch *watch = process->layer_state[LAYER_POSIX]; watch; watch = watch->hh.next) {
        const struct tally *shared = watch->tally;
        uint64_t calls = LOAD(shared->sums.calls);
        struct tally tally = *shared;

        __atomic_thread_fence(__ATOMIC_ACQUIRE);
        /* Its other sums may hold part of one more call, which the next harvest then lacks. */
        tally.sums.calls = calls;
        process->made_by_ns = tally.first_ns;
        if (LOAD(shared->use) != watch->use)
            result = result ?: -ESTALE;
        else
            result = take_news(process, &tally, &watch->taken) ?: result;
    }
    return result;
}

void tallies_forget(struct process *process)
{
    struct watch *watches = process->layer_state[LAYER_POSIX], *watch, *following;

    HASH_ITER (hh, watches, watch, following) {
        HASH_DEL(watches, watch);
        allowance_give_back(&process->share->memory, watch, sizeof(*watch));
    }
}
