/* The NumPy arrays that Python and these files share. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EXPORTED __attribute__((visibility("default")))

/* An array of compiled.py's `tables`: one row for each field, with a cell for each key. */
struct table {
    int64_t *cells;
    size_t keys;
};

#define AT(table, field, key) ((table).cells[(field) * (table).keys + (key)])

/* The COLUMNS of plain.py. One that no call has may be NULL. */
struct plain_columns {
    uint32_t *series, *id;
    int64_t *ts;
    uint32_t *dur;
    uint64_t *file, *stack_key;
    int64_t *offset;
    int32_t *ret, *storage_bytes, *waited;
};

/* The fields of a batch of calls and regions, as in batches.py. */
enum batch_field {
    ROW_BEGAN,
    ROW_DURATION,
    ROW_THREAD,
    ROW_NAME,
    ROW_FILE,
    ROW_OP,
    ROW_SIZE,
    ROW_LAYER,
    ROW_STORAGE_BYTES,
    ROW_OFFSET,
    ROW_SEQUENCE,
    ROW_END,
    /* Of sums. */
    ROW_CALLS,
    ROW_SMALL,
    /* What the sweep adds. */
    ROW_REGION,
    ROW_FRESH,
};

/* SplitMix64's mixer, by which each bit reaches all others. */
static inline uint64_t mix(uint64_t hash)
{
    hash = (hash ^ hash >> 30) * 0xbf58476d1ce4e5b9;
    hash = (hash ^ hash >> 27) * 0x94d049bb133111eb;
    return hash ^ hash >> 31;
}

/* A damaged trace may hold any number, and a signed sum must not overflow. */
static inline int64_t plus(int64_t one, int64_t other)
{
    return (int64_t)((uint64_t)one + (uint64_t)other);
}
