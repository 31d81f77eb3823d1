#include "sums.h"

#include "line.h"

#include <sys/param.h>

#define SUMS_MAX 16384 /* to a trace; readers add up a key that is written twice */

struct sum {
    struct hashed_key {
        uint64_t mixed; /* the table hashes only this */
        struct sum_key key;
    } id;
    struct call_sums sums;
    UT_hash_handle hh;
};

void sums_merge(struct call_sums *total, const struct call_sums *sums)
{
    total->calls += sums->calls;
    total->ns += sums->ns;
    total->bytes += sums->bytes;
    total->storage_bytes += sums->storage_bytes;
    total->least_ns = MIN(total->least_ns, sums->least_ns);
    total->most_ns = MAX(total->most_ns, sums->most_ns);
    total->least_bytes = MIN(total->least_bytes, sums->least_bytes);
    total->most_bytes = MAX(total->most_bytes, sums->most_bytes);
}

void sums_add(struct trace *trace, const struct sum_key *key, const struct call_sums *sums)
{
    struct hashed_key id = {key->file_hash + key->interval_start_ns + (uintptr_t)key->name, *key};
    struct sum *sum;

    HASH_FIND(hh, trace->sums, &id, sizeof(id), sum);
    if (!sum) {
        if (HASH_COUNT(trace->sums) >= SUMS_MAX)
            sums_write(trace, UINT64_MAX);
        sum = NEW(struct sum);
        *sum = (struct sum){id, {.least_ns = UINT64_MAX, .least_bytes = UINT64_MAX}, {}};
        HASH_ADD(hh, trace->sums, id, sizeof(id), sum);
        trace->first_sum_ns = HASH_COUNT(trace->sums) == 1 ? key->interval_start_ns
                                                           : MIN((int64_t)trace->first_sum_ns,
                                                                 (int64_t)key->interval_start_ns);
    }
    sums_merge(&sum->sums, sums);
    trace->events_in_text -= sums->calls; /* trace_count adds them, but they wait here */
}

/* What is less than a unit goes on to the call's next line, or many short calls would add up to 0.
 */
char *sums_put_times(char *out, const struct call_sums *sums, uint64_t unit_ns, uint64_t *carry)
{
    uint64_t total = (sums->ns + *carry) / unit_ns;
    uint64_t least = sums->least_ns / unit_ns, most = (sums->most_ns + unit_ns - 1) / unit_ns;

    *carry = (sums->ns + *carry) % unit_ns;
    out = put_number_arg(out, "dur_sum", total);
    out = put_number_arg(out, "dur_min", sums->calls == 1 ? total : least);
    return put_number_arg(out, "dur_max", MIN(most, total));
}

char *sums_put_durations(char *out, struct trace *trace, const char *name,
                         const struct call_sums *sums)
{
    size_t place = hash_text(name, strlen(name)) % ARRAY_SIZE(trace->carried_ns);

    return sums_put_times(out, sums, trace->style->unit_ns, &trace->carried_ns[place]);
}

char *sums_put_counts(char *out, const struct call_sums *sums, bool moves_bytes,
                      bool has_storage_bytes)
{
    out = put_number_arg(out, "dft_cnt", sums->calls);
    if (moves_bytes) {
        out = put_number_arg(out, "ret_sum", sums->bytes);
        out = put_number_arg(out, "ret_min", sums->least_bytes);
        out = put_number_arg(out, "ret_max", sums->most_bytes);
    }
    if (has_storage_bytes)
        out = put_number_arg(out, "storage_bytes_sum", sums->storage_bytes);
    return out;
}

static void write_sum(struct trace *trace, const struct sum_key *key, const struct call_sums *sums)
{
    char *out = put_hash_arg(line_begin_counter(trace, 0, key->name, key->category, SUM_TID),
                             "fhash", key->file_hash);

    if (key->syscall)
        out = put_string_arg(out, "syscall", key->syscall);
    if (key->via)
        out = put_string_arg(put_string_arg(out, "via", key->via), "op", key->op);
    if (key->error)
        out = put_number_arg(out, "errno", key->error);
    if (key->kept_in_doubt)
        out = put_number_arg(out, "filter_uncertain", 1);
    out = sums_put_counts(out, sums, key->moves_bytes, key->has_storage_bytes);
    if (key->has_waited)
        out = put_number_arg(out, "waited_sum", sums->storage_bytes);
    out = sums_put_durations(out, trace, key->name, sums);
    line_end_counter(trace, out, key->interval_start_ns);
    trace->events_in_text += sums->calls;
}

void sums_write(struct trace *trace, uint64_t before_ns)
{
    struct sum *sum, *following;

    if (!trace->sums || !sums_have_ended(trace, trace->first_sum_ns, before_ns))
        return;
    trace->first_sum_ns = INT64_MAX;
    HASH_ITER (hh, trace->sums, sum, following) {
        int64_t start_ns = sum->id.key.interval_start_ns;

        if (!sums_have_ended(trace, start_ns, before_ns)) {
            trace->first_sum_ns = MIN((int64_t)trace->first_sum_ns, start_ns);
            continue;
        }
        write_sum(trace, &sum->id.key, &sum->sums);
        HASH_DEL(trace->sums, sum);
        free(sum);
    }
}

size_t sums_size(const struct trace *trace)
{
    return HASH_COUNT(trace->sums) * sizeof(struct sum);
}
