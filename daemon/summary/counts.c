#include "counts.h"

#include <sys/param.h>

const char *const call_class_names[CALL_CLASSES] = {
    [CLASS_READ] = "read", [CLASS_WRITE] = "write", [CLASS_METADATA] = "metadata",
    [CLASS_SYNC] = "sync", [CLASS_OTHER] = "other", [CLASS_MAPPED] = "mapped",
};

/* Such a page-in's time is already in that of its call. */
static bool is_within_file_call(const struct event *page_in)
{
    const char *call = page_in->syscall ?: "";

    return equals(call, "mmap") || strstr(call, "read") || strstr(call, "write");
}

bool counted_call_of(const struct event *event, uint64_t start_ns, struct counted_call *call)
{
    if (event->kind != EVENT_SPAN || !(event->traits & (EVENT_IS_SUMMABLE | EVENT_RENAMES)) ||
        event->call_class >= CALL_CLASSES)
        return false;
    uint64_t ns = event->end_ns > start_ns ? event->end_ns - start_ns : 0;

    call->op = event->traits & EVENT_WRITES ? CLASS_WRITE : event->call_class;
    call->sums =
        event->sums
            ? *event->sums
            : (struct call_sums){
                  1, ns, ns, ns, event->bytes, event->bytes, event->bytes, event->storage_bytes};
    if (!class_moves_bytes(call->op))
        call->sums.bytes = call->sums.least_bytes = call->sums.most_bytes = 0;
    call->counts = (struct call_counts){call->sums.calls, event->error ? call->sums.calls : 0,
                                        call->sums.bytes, event->via ? 0 : call->sums.ns};
    if (call->op == CLASS_MAPPED) {
        call->counts.bytes = call->sums.storage_bytes;
        call->counts.ns = is_within_file_call(event) ? 0 : call->counts.ns;
    }
    return true;
}

double call_counts_weight(const struct call_counts *counts, const struct call_counts *total)
{
    double calls = counts->calls / (total->calls + 1.0), ns = counts->ns / (total->ns + 1.0);

    return MAX(MAX(calls, ns), counts->bytes / (total->bytes + 1.0));
}
