#include "sums.h"

#include "line.h"

#include <sys/param.h>

#define SUMS_MAX 16384 /* to a trace; readers add up a key that is written twice */

#define SUMS_FIRST 16

struct sum {
    struct sum_key key;
    struct call_sums sums;
};

/* The sums lie in the order in which they began, and an index with open addressing finds them. */
struct sum_table {
    uint32_t count, capacity;
    struct sum *sums;
    uint32_t *index; /* twice the capacity. Half of a key's hash, above its sum's number + 1 */
};

#define NUMBER_BITS 16
#define NUMBER_MASK ((1u << NUMBER_BITS) - 1)

_Static_assert(SUMS_MAX <= NUMBER_MASK, "the index has room for a sum's number");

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

/* Its highest bits say where in the index to look. A file's sums share them, and a cache line. */
static uint64_t hash_of(const struct sum_key *key)
{
    uint64_t of_file = (key->file_hash + key->interval_start_ns) * 0x9e3779b97f4a7c15ull;

    return of_file ^ ((uintptr_t)key->name + key->error) * 0x9e3779b97f4a7c15ull >> NUMBER_BITS;
}

static uint32_t mark_of(uint64_t hash)
{
    return (hash >> 32) << NUMBER_BITS;
}

/* The place of the index that has the key, or the free one where it belongs. */
static uint32_t *place_of(const struct sum_table *table, const struct sum_key *key, uint64_t hash)
{
    for (uint32_t at = hash >> (64 - NUMBER_BITS);; at++) {
        uint32_t *place = &table->index[at & (2 * table->capacity - 1)];

        if (!*place || ((*place & ~NUMBER_MASK) == mark_of(hash) &&
                        !memcmp(&table->sums[(*place & NUMBER_MASK) - 1].key, key, sizeof(*key))))
            return place;
    }
}

static void resize(struct sum_table *table, uint32_t capacity)
{
    free(table->index);
    table->capacity = capacity;
    table->sums = must(reallocarray(table->sums, capacity, sizeof(*table->sums)));
    table->index = must(calloc((size_t)2 * capacity, sizeof(*table->index)));
    for (uint32_t i = 0; i < table->count; i++) {
        uint64_t hash = hash_of(&table->sums[i].key);

        *place_of(table, &table->sums[i].key, hash) = mark_of(hash) | (i + 1);
    }
}

static void write_ended(struct trace *trace, uint64_t before_ns);

static void make_room(struct trace *trace)
{
    struct sum_table *table = trace->sums ?: (trace->sums = NEW(struct sum_table));

    if (table->count == SUMS_MAX)
        write_ended(trace, UINT64_MAX);
    resize(table, MIN(SUMS_MAX, MAX(SUMS_FIRST, 2 * table->capacity)));
}

static void begin_sum(struct trace *trace, const struct sum_key *key, uint64_t hash,
                      const struct call_sums *sums)
{
    if (!trace->sums || trace->sums->count == trace->sums->capacity)
        make_room(trace);
    struct sum_table *table = trace->sums;

    *place_of(table, key, hash) = mark_of(hash) | (table->count + 1);
    if (!table->count || (int64_t)key->interval_start_ns < (int64_t)trace->first_sum_ns)
        trace->first_sum_ns = key->interval_start_ns;
    table->sums[table->count++] = (struct sum){*key, *sums};
}

void sums_add(struct trace *trace, const struct sum_key *key, const struct call_sums *sums)
{
    uint64_t hash = hash_of(key);
    uint32_t number = trace->sums ? *place_of(trace->sums, key, hash) & NUMBER_MASK : 0;

    if (number)
        sums_merge(&trace->sums->sums[number - 1].sums, sums);
    else
        begin_sum(trace, key, hash, sums);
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

/* Leaves the index out of date. */
static void write_ended(struct trace *trace, uint64_t before_ns)
{
    struct sum_table *table = trace->sums;
    uint32_t kept = 0;

    trace->first_sum_ns = INT64_MAX;
    for (const struct sum *sum = table->sums; sum < table->sums + table->count; sum++) {
        int64_t start_ns = sum->key.interval_start_ns;

        if (sums_have_ended(trace, start_ns, before_ns)) {
            write_sum(trace, &sum->key, &sum->sums);
        } else {
            trace->first_sum_ns = MIN((int64_t)trace->first_sum_ns, start_ns);
            table->sums[kept++] = *sum;
        }
    }
    table->count = kept;
}

void sums_write(struct trace *trace, uint64_t before_ns)
{
    struct sum_table *table = trace->sums;

    if (!table || !sums_have_ended(trace, trace->first_sum_ns, before_ns))
        return;
    bool was_roomy = table->capacity > SUMS_FIRST && table->count < table->capacity / 4;

    write_ended(trace, before_ns);
    if (table->count) {
        resize(table, was_roomy ? table->capacity / 2 : table->capacity);
        return;
    }
    free(table->sums);
    free(table->index);
    free(table);
    trace->sums = NULL;
}

size_t sums_size(const struct trace *trace)
{
    return trace->sums ? trace->sums->capacity * (sizeof(struct sum) + 2 * sizeof(uint32_t)) : 0;
}
