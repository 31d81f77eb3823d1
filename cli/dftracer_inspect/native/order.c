/* Puts the plain calls in order of time, and among the rows that DuckDB gives, for batches.py. */
#include <stdlib.h>

#include "arrays.h"

/* What the calls of a series share. A series that the sweep has no use for has a SCALE of 0. */
enum { SCALE, THREAD, NAME, OP, LAYER, MOVES_DATA, HAS_FILE, HAS_OFFSET, HAS_STORAGE_BYTES };
/* A slot of `files`. The number is a file's id plus one, and 0 where the slot is free. */
enum { HASH, FILE_NUMBER };
enum { LOOK_AHEAD = 32, FEW_TIES = 16 };

/* `_Order` in batches.py. */
struct order {
    const struct plain_columns *calls;
    struct table series, files;
    int64_t origin;
    /* A key is a call's time without its last `shift` bits, and then its row in `row_bits` bits. */
    uint64_t *keys;
    size_t shift, row_bits;
    /* Keys before `settled` are in their final order. */
    size_t count, settled, taken, others_taken;
};

struct moment {
    int64_t began, sequence, thread;
};

static size_t row_of(const struct order *order, uint64_t key)
{
    return key & ((UINT64_C(1) << order->row_bits) - 1);
}

static struct moment moment_of(const struct order *order, size_t row)
{
    const struct plain_columns *calls = order->calls;
    size_t series = calls->series[row];

    return (struct moment){calls->ts[row] * AT(order->series, SCALE, series) - order->origin,
                           calls->id[row], AT(order->series, THREAD, series)};
}

static bool is_before(struct moment one, struct moment other)
{
    if (one.began != other.began)
        return one.began < other.began;
    return one.sequence != other.sequence ? one.sequence < other.sequence
                                          : one.thread < other.thread;
}

/* Fills `keys` and `count` from that many rows. Python then sorts the keys. */
EXPORTED void make_keys(struct order *order, size_t rows)
{
    size_t count = 0;

    for (size_t row = 0; row < rows; row++)
        if (AT(order->series, SCALE, order->calls->series[row]))
            order->keys[count++] =
                (uint64_t)moment_of(order, row).began >> order->shift << order->row_bits | row;
    order->count = count;
}

static int compare_keys(const void *one, const void *other, void *order)
{
    uint64_t keys[] = {*(const uint64_t *)one, *(const uint64_t *)other};
    struct moment first = moment_of(order, row_of(order, keys[0]));
    struct moment second = moment_of(order, row_of(order, keys[1]));

    if (is_before(first, second))
        return -1;
    return is_before(second, first) ? 1 : (keys[0] > keys[1]) - (keys[0] < keys[1]);
}

/* Sorts the next keys that have one time. */
static void settle(struct order *order)
{
    uint64_t *keys = order->keys + order->settled;
    size_t count = 1, left = order->count - order->settled;

    while (count < left && !((keys[count] ^ keys[0]) >> order->row_bits))
        count++;
    order->settled += count;
    if (count > FEW_TIES) {
        qsort_r(keys, count, sizeof(*keys), compare_keys, order);
        return;
    }
    for (size_t n = 1; n < count; n++) {
        uint64_t key = keys[n];
        size_t at = n;

        for (; at && compare_keys(&key, &keys[at - 1], order) < 0; at--)
            keys[at] = keys[at - 1];
        keys[at] = key;
    }
}

static size_t first_slot(struct table files, uint64_t hash)
{
    return (size_t)((unsigned __int128)mix(hash) * files.keys >> 64);
}

/* The hash's slot in `files`, or the free one where it belongs. */
static inline int64_t *slot_of(struct table files, uint64_t hash)
{
    size_t slot = first_slot(files, hash);

    while (files.cells[2 * slot + FILE_NUMBER] && (uint64_t)files.cells[2 * slot + HASH] != hash)
        slot = slot + 1 < files.keys ? slot + 1 : 0;
    return &files.cells[2 * slot];
}

EXPORTED void add_files(const struct order *order, const uint64_t *hashes, const int32_t *files,
                        size_t count)
{
    for (size_t n = 0; n < count; n++) {
        int64_t *slot = slot_of(order->files, hashes[n]);

        slot[HASH] = (int64_t)hashes[n];
        slot[FILE_NUMBER] = files[n] + 1;
    }
}

/* Gives what the view `records` of tables.sql does. */
static void put_call(const struct order *order, size_t row, struct moment moment,
                     struct table batch, size_t at)
{
    const struct plain_columns *calls = order->calls;
    const struct table facts = order->series;
    size_t series = calls->series[row];

    AT(batch, ROW_BEGAN, at) = moment.began;
    AT(batch, ROW_THREAD, at) = moment.thread;
    AT(batch, ROW_DURATION, at) = calls->dur[row] * AT(facts, SCALE, series);
    AT(batch, ROW_NAME, at) = AT(facts, NAME, series);
    AT(batch, ROW_OP, at) = AT(facts, OP, series);
    AT(batch, ROW_LAYER, at) = AT(facts, LAYER, series);
    AT(batch, ROW_SIZE, at) =
        AT(facts, MOVES_DATA, series) && calls->ret[row] > 0 ? calls->ret[row] : 0;
    AT(batch, ROW_FILE, at) =
        AT(facts, HAS_FILE, series) ? slot_of(order->files, calls->file[row])[FILE_NUMBER] - 1 : -1;
    AT(batch, ROW_OFFSET, at) = AT(facts, HAS_OFFSET, series) ? calls->offset[row] : -1;
    AT(batch, ROW_STORAGE_BYTES, at) =
        AT(facts, HAS_STORAGE_BYTES, series) ? calls->storage_bytes[row] : -1;
}

/* The next call is in any of as many places as there are threads, which no CPU foresees. */
static inline __attribute__((always_inline)) void foresee(const struct order *order)
{
    const struct plain_columns *calls = order->calls;
    size_t row;

    if (order->taken + LOOK_AHEAD >= order->count)
        return;
    row = row_of(order, order->keys[order->taken + LOOK_AHEAD]);
    __builtin_prefetch(calls->series + row);
    __builtin_prefetch(calls->id + row);
    __builtin_prefetch(calls->ts + row);
    __builtin_prefetch(calls->dur + row);
    __builtin_prefetch(calls->offset ? calls->offset + row : NULL);
    __builtin_prefetch(calls->ret ? calls->ret + row : NULL);
    if (!calls->file)
        return;
    __builtin_prefetch(calls->file + row);
    row = row_of(order, order->keys[order->taken + LOOK_AHEAD / 2]);
    __builtin_prefetch(order->files.cells + 2 * first_slot(order->files, calls->file[row]));
}

/* The same order as ORDERED in batches.py: at one time, what is no operation comes first. */
static bool precedes(struct table others, size_t row, struct moment call)
{
    struct moment other = {AT(others, ROW_BEGAN, row), AT(others, ROW_SEQUENCE, row),
                           AT(others, ROW_THREAD, row)};

    return AT(others, ROW_OP, row) < 0 ? other.began <= call.began : is_before(other, call);
}

/*
 * Fills the batch from `at` on, and returns up to where. It stops at the end of `others`, since
 * more may follow. Empty `others` mean that none will.
 */
EXPORTED size_t merge_calls(struct order *order, const struct table *others,
                            const struct table *batch, size_t at, size_t room)
{
    for (; at < room; at++) {
        if (others->keys && order->others_taken == others->keys)
            break;
        if (order->taken < order->count) {
            struct moment moment;
            size_t row;

            if (order->taken == order->settled)
                settle(order);
            row = row_of(order, order->keys[order->taken]);
            moment = moment_of(order, row);
            if (!others->keys || !precedes(*others, order->others_taken, moment)) {
                foresee(order);
                put_call(order, row, moment, *batch, at);
                order->taken++;
                continue;
            }
        } else if (!others->keys) {
            break;
        }
        for (int field = 0; field < ROW_SEQUENCE; field++)
            AT(*batch, field, at) = AT(*others, field, order->others_taken);
        order->others_taken++;
    }
    return at;
}
