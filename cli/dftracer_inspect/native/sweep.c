/* The loop of sweep.py. The classes there, and in the modules that it names, say what each array
 * is. */
#include <math.h>
#include <stdlib.h>

#include "arrays.h"

enum { READ, WRITE, FAULT = 5, OPS };
enum { SMALL = 32 << 10, BLOCK_CALLS = 256 };
enum dimension { BY_OP, BY_PROCESS, BY_FILE, BY_MOUNT, BY_GROUP, BY_REGION, DIMENSIONS };

/* The fields of the tables. A Tally begins with a Times, and that with a Cover. */
enum { COVERED, REACH, COVER_FIELDS };
enum { COUNT = COVER_FIELDS, SUMMED, TOTAL_NS, TIMES_FIELDS };
enum { CALLS_OF_OP = TIMES_FIELDS, BYTES_READ = CALLS_OF_OP + OPS, BYTES_WRITTEN };
enum { IO, EITHER = COVER_FIELDS, BLOCKED = 2 * COVER_FIELDS, ENGAGED = 3 * COVER_FIELDS };
enum { PROCESS, RANK, COMPUTES };
enum { MOUNT, GROUP, IS_DATA };
enum { KNOWN_BYTES, STORAGE_BYTES };
enum {
    SMALL_CALLS,
    SMALL_NS,
    SMALL_BYTES,
    FOLLOWS,
    JUMPS,
    JUMP_NS,
    JUMP_BYTES,
    PLACED_BYTES,
    PLACED_NS,
    HIGHEST,
    LOWEST,
    HAS_SUMS,
};

/* In the order of `Sweep._tables`. */
struct sweep {
    struct table threads, files, is_compute, is_async;
    struct table by[DIMENSIONS];
    /* Of sizes and of latencies. One that is counted elsewhere has no keys. */
    struct table histograms[DIMENSIONS][2];
    struct table job, ranks, name_count, regions, layers, layer_bytes, sources;
    struct table transfers[2], transfer_totals[2];
    /* For each thread, the address of its innermost `struct region`. */
    struct table open_regions;
};

struct row {
    int64_t began, end, duration, calls, thread, name, file, op, size, layer;
    bool is_sum;
};

struct region {
    struct region *outer;
    int64_t end, name;
};

/* The last read, or write, of one thread in one file. `who` is 0 in a free slot. */
struct stream {
    uint64_t who;
    int64_t next_offset;
    bool was_large, was_placed;
};

/*
 * Calls that wait to be counted. Their cells are rarely in the CPU's cache, and are fetched
 * meanwhile.
 */
struct block {
    struct table batch;
    struct stream *streams;
    size_t stream_count, count;
    struct call {
        struct row row;
        size_t place;
        int64_t keys[DIMENSIONS], size_bucket, latency_bucket;
    } calls[BLOCK_CALLS];
};

static void add(int64_t *sum, int64_t amount)
{
    *sum = plus(*sum, amount);
}

/* Intervals come in order of start. Returns where this one begins to cover new time of its key. */
static inline int64_t cover(struct table table, int first, int64_t key, int64_t start, int64_t end)
{
    int64_t *reach = &AT(table, first + REACH, key);
    int64_t from = start > *reach ? start : *reach;

    from = from < end ? from : end;
    AT(table, first + COVERED, key) += end - from;
    *reach = *reach > end ? *reach : end;
    return from;
}

EXPORTED void add_cover(const struct table *table, const struct table *intervals)
{
    for (size_t n = 0; n < intervals->keys; n++)
        cover(*table, 0, AT(*intervals, 0, n), AT(*intervals, 1, n), AT(*intervals, 2, n));
}

static inline int64_t add_time(struct table times, int64_t key, const struct row *row)
{
    add(&AT(times, COUNT, key), row->calls);
    add(&AT(times, TOTAL_NS, key), row->duration);
    if (!row->is_sum)
        return cover(times, 0, key, row->began, row->end);
    add(&AT(times, SUMMED, key), row->calls);
    return row->began;
}

static inline void add_exposure(struct table table, int64_t key, const struct row *row,
                                bool computes, bool blocks)
{
    bool io = row->op >= 0;

    if (io)
        cover(table, IO, key, row->began, row->end);
    if (io || computes)
        cover(table, EITHER, key, row->began, row->end);
    if (io && blocks)
        cover(table, BLOCKED, key, row->began, row->end);
    if ((io && blocks) || computes)
        cover(table, ENGAGED, key, row->began, row->end);
}

/* The macro `bucket` of schema.sql. */
static int64_t bucket_of(int64_t amount)
{
    return amount > 0 ? (int64_t)(100 * log((double)amount + 1) + 0.5) : 0;
}

static inline int64_t *cell_of(struct table histogram, int64_t key, int64_t bucket)
{
    return histogram.cells + 2 * (bucket * histogram.keys + key);
}

static inline void count_in(int64_t *cell, int64_t amount)
{
    cell[0]++;
    cell[1] = cell[1] > amount ? cell[1] : amount;
}

static struct region **innermost_of(const struct sweep *sweep, int64_t thread)
{
    return (struct region **)&AT(sweep->open_regions, 0, thread);
}

static void close_regions(struct region **innermost, int64_t now)
{
    while (*innermost && (*innermost)->end < now) {
        struct region *closed = *innermost;

        *innermost = closed->outer;
        free(closed);
    }
}

/* An earlier region that ends before this one cannot be the innermost around any later call. */
static bool open_region(const struct sweep *sweep, const struct row *row)
{
    struct region **innermost = innermost_of(sweep, row->thread), *region = malloc(sizeof(*region));

    if (!region)
        return false;
    close_regions(innermost, row->end + 1);
    *region = (struct region){*innermost, row->end, row->name};
    *innermost = region;
    return true;
}

static int64_t region_around(const struct sweep *sweep, const struct row *row, bool is_async)
{
    /* Rounding can push a call's end just past its region's, so its middle decides. */
    int64_t middle = row->began + (is_async ? 0 : (row->end - row->began) / 2);
    struct region **innermost = innermost_of(sweep, row->thread);

    close_regions(innermost, row->began);
    for (const struct region *region = *innermost; region; region = region->outer)
        if (region->end >= middle)
            return region->name;
    return -1;
}

EXPORTED void end_sweep(const struct sweep *sweep)
{
    for (size_t thread = 0; thread < sweep->open_regions.keys; thread++)
        close_regions(innermost_of(sweep, (int64_t)thread), INT64_MAX);
}

static struct stream *stream_of(const struct block *block, const struct row *row)
{
    uint64_t who = (uint64_t)(row->thread + 1) << 32 | (uint64_t)row->file << 1 | (uint64_t)row->op;
    size_t slot = mix(who) & (block->stream_count - 1);

    while (block->streams[slot].who && block->streams[slot].who != who)
        slot = (slot + 1) & (block->stream_count - 1);
    block->streams[slot].who = who;
    return &block->streams[slot];
}

static void add_placed(struct table moved, struct stream *stream, const struct row *row,
                       int64_t offset)
{
    int64_t file = row->file, next = plus(offset, row->size);

    add(&AT(moved, PLACED_BYTES, file), row->size);
    add(&AT(moved, PLACED_NS, file), row->duration);
    if (offset < AT(moved, LOWEST, file))
        AT(moved, LOWEST, file) = offset;
    if (next > AT(moved, HIGHEST, file))
        AT(moved, HIGHEST, file) = next;
    AT(moved, FOLLOWS, file) += stream->was_placed;
    /* Going back to the beginning starts a new pass. */
    if (stream->was_placed && offset != stream->next_offset && offset > 0) {
        AT(moved, JUMPS, file)++;
        add(&AT(moved, JUMP_NS, file), row->duration);
        add(&AT(moved, JUMP_BYTES, file), row->size);
    }
    stream->was_placed = true;
    stream->next_offset = next;
}

static void add_transfer(const struct sweep *sweep, const struct block *block,
                         const struct call *call)
{
    const struct row *row = &call->row;
    struct table moved = sweep->transfers[row->op];
    bool is_small;

    add(&AT(sweep->transfer_totals[row->op], 0, 0), row->calls);
    add(&AT(sweep->transfer_totals[row->op], 0, 1), row->size);
    if (row->is_sum) {
        is_small = AT(block->batch, ROW_SMALL, call->place);
        AT(moved, HAS_SUMS, row->file) = true;
    } else {
        struct stream *stream = stream_of(block, row);
        int64_t offset = AT(block->batch, ROW_OFFSET, call->place);

        /* What is left after a large piece, as at the end of a file, could not have been larger. */
        is_small = row->size < SMALL && !(stream->was_large && offset != 0);
        stream->was_large = row->size >= SMALL;
        if (offset >= 0)
            add_placed(moved, stream, row, offset);
    }
    if (is_small) {
        add(&AT(moved, SMALL_CALLS, row->file), row->calls);
        add(&AT(moved, SMALL_NS, row->file), row->duration);
        add(&AT(moved, SMALL_BYTES, row->file), row->size);
    }
}

static void add_to_breakdown(const struct sweep *sweep, const struct block *block,
                             enum dimension by)
{
    const struct table tally = sweep->by[by], sizes = sweep->histograms[by][0];
    const struct table latencies = sweep->histograms[by][1];

    for (const struct call *call = block->calls; call < block->calls + block->count; call++) {
        const struct row *row = &call->row;
        int64_t key = call->keys[by], fresh;

        if (key < 0)
            continue;
        add(&AT(tally, CALLS_OF_OP + row->op, key), row->calls);
        add(&AT(tally, BYTES_READ + (row->op == WRITE), key), row->size);
        fresh = add_time(tally, key, row);
        if (by == BY_PROCESS)
            AT(block->batch, ROW_FRESH, call->place) = fresh;
        if (row->is_sum || !sizes.keys)
            continue;
        count_in(cell_of(sizes, key, call->size_bucket), row->size);
        count_in(cell_of(latencies, key, call->latency_bucket), row->duration);
    }
}

static void add_to_file(const struct sweep *sweep, const struct block *block,
                        const struct call *call)
{
    const struct row *row = &call->row;
    int64_t fetched = AT(block->batch, ROW_STORAGE_BYTES, call->place);

    if (row->op <= WRITE && row->size > 0 && AT(sweep->files, IS_DATA, row->file))
        add_transfer(sweep, block, call);
    /* posix_fadvise and readahead read nothing, but fetch what later reads find in the cache. */
    if (fetched >= 0 && row->op != FAULT) {
        add(&AT(sweep->sources, STORAGE_BYTES, row->file), fetched);
        add(&AT(sweep->sources, KNOWN_BYTES, row->file), row->op == READ ? row->size : 0);
    }
}

static void add_block(const struct sweep *sweep, struct block *block)
{
    struct call *end = block->calls + block->count;

    for (struct call *call = block->calls; call < end; call++) {
        int64_t file = call->row.file;

        call->keys[BY_MOUNT] = file < 0 ? -1 : AT(sweep->files, MOUNT, file);
        call->keys[BY_GROUP] = file < 0 ? -1 : AT(sweep->files, GROUP, file);
    }
    for (enum dimension by = 0; by < DIMENSIONS; by++)
        add_to_breakdown(sweep, block, by);
    for (const struct call *call = block->calls; call < end; call++)
        if (call->row.file >= 0)
            add_to_file(sweep, block, call);
    block->count = 0;
}

static inline __attribute__((always_inline)) void foresee(const struct sweep *sweep,
                                                          const struct call *call)
{
    const struct table latencies = sweep->histograms[BY_PROCESS][1], tally = sweep->by[BY_FILE];
    int64_t file = call->row.file;

    if (latencies.keys)
        __builtin_prefetch(cell_of(latencies, call->keys[BY_PROCESS], call->latency_bucket));
    if (file < 0)
        return;
    for (int field = MOUNT; field <= IS_DATA; field++)
        __builtin_prefetch(&AT(sweep->files, field, file));
    for (int field = 0; field < TIMES_FIELDS; field++)
        __builtin_prefetch(&AT(tally, field, file));
    __builtin_prefetch(&AT(tally, CALLS_OF_OP + call->row.op, file));
    __builtin_prefetch(&AT(tally, BYTES_READ, file));
}

static void add_call(const struct sweep *sweep, struct block *block, const struct row *row,
                     size_t place)
{
    struct call *call = &block->calls[block->count++];

    call->row = *row;
    call->place = place;
    call->keys[BY_OP] = row->op;
    call->keys[BY_PROCESS] = AT(sweep->threads, PROCESS, row->thread);
    call->keys[BY_FILE] = row->file;
    call->keys[BY_REGION] = AT(block->batch, ROW_REGION, place) =
        row->is_sum ? -1 : region_around(sweep, row, AT(sweep->is_async, 0, row->layer + 1));
    call->size_bucket = bucket_of(row->size);
    call->latency_bucket = bucket_of(row->duration);
    foresee(sweep, call);
    if (block->count == BLOCK_CALLS)
        add_block(sweep, block);
}

static bool add_row(const struct sweep *sweep, struct block *block, const struct row *row,
                    size_t place)
{
    if (!row->is_sum) {
        bool computes = AT(sweep->is_compute, 0, row->name + 1);
        bool blocks =
            AT(sweep->threads, COMPUTES, row->thread) && !AT(sweep->is_async, 0, row->layer + 1);

        add_exposure(sweep->job, 0, row, computes, blocks);
        add_exposure(sweep->ranks, AT(sweep->threads, RANK, row->thread), row, computes, blocks);
    }
    if (row->name < 0)
        return true;
    add(&AT(sweep->name_count, 0, row->name), row->calls);
    if (row->op >= 0)
        add_call(sweep, block, row, place);
    if (row->layer < 0) {
        add_time(sweep->regions, row->name, row);
        return row->is_sum || open_region(sweep, row);
    }
    add_time(sweep->layers, row->layer, row);
    add(&AT(sweep->layer_bytes, 0, row->layer), row->size);
    return true;
}

/* Cuts the first `count` rows off at `span` and adds them. Returns false if memory ran out. */
EXPORTED bool add_batch(const struct sweep *shared, const struct table *rows, size_t count,
                        bool are_sums, int64_t span)
{
    /* A copy, which the compiler knows that no sum changes. */
    const struct sweep sweep = *shared;
    const struct table batch = *rows;
    struct block block = {.batch = batch, .stream_count = 2};
    bool ok;

    while (block.stream_count < 2 * count)
        block.stream_count *= 2;
    block.streams = calloc(block.stream_count, sizeof(*block.streams));
    ok = block.streams != NULL;
    for (size_t n = 0; ok && n < count; n++) {
        int64_t began = AT(batch, ROW_BEGAN, n) < span ? AT(batch, ROW_BEGAN, n) : span;
        int64_t end = are_sums ? AT(batch, ROW_END, n) : plus(began, AT(batch, ROW_DURATION, n));
        struct row row = {
            .began = began,
            .end = end < span ? end : span,
            .duration = AT(batch, ROW_DURATION, n),
            .calls = are_sums ? AT(batch, ROW_CALLS, n) : 1,
            .thread = AT(batch, ROW_THREAD, n),
            .name = AT(batch, ROW_NAME, n),
            .file = AT(batch, ROW_FILE, n),
            .op = AT(batch, ROW_OP, n),
            .size = AT(batch, ROW_SIZE, n),
            .layer = AT(batch, ROW_LAYER, n),
            .is_sum = are_sums,
        };

        AT(batch, ROW_BEGAN, n) = row.began;
        AT(batch, ROW_END, n) = row.end;
        ok = add_row(&sweep, &block, &row, n);
    }
    add_block(&sweep, &block);
    free(block.streams);
    return ok;
}
