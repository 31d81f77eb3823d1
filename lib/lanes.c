/* Writing records into the calling thread's lane. */
#include "ring.h"

#include <string.h>

#define WORD sizeof(uint64_t)
#define FIRST_WAKING_CHUNK (2 * DFT_LANES) /* 4 MiB into the pool */
#define WAKING_STEP 16                     /* an idle thread may hold any one chunk for ever */

typedef uint64_t __attribute__((may_alias)) word_t;

/* 0 if there is none. */
static unsigned take_chunk(struct dft_ring *ring)
{
    for (unsigned word = 1; word < DFT_CHUNKS / 64; word++) {
        for (uint64_t taken = DFT_LOAD(ring->taken[word]); ~taken;) {
            uint64_t lowest = ~taken & (taken + 1);

            taken = __atomic_fetch_or(&ring->taken[word], lowest, __ATOMIC_ACQ_REL);
            if (!(taken & lowest))
                return word * 64 + __builtin_ctzll(lowest);
        }
    }
    return 0;
}

static struct dftracer_probe_record *record_at(const struct dft_writer *writer, uint64_t position)
{
    return (void *)&writer->ring
        ->chunks[DFT_CHUNK_AT(writer->lane, position)][DFT_OFFSET_AT(position)];
}

static bool advance(struct dft_lane *lane, uint64_t *from, uint64_t to)
{
    return __atomic_compare_exchange_n(&lane->reserved, from, to, false, __ATOMIC_ACQ_REL,
                                       __ATOMIC_ACQUIRE);
}

/* Moves the lane on from a chunk that is full. False if the ring is. */
__attribute__((noinline)) static bool begin_chunk(const struct dft_writer *writer,
                                                  uint64_t position)
{
    struct dft_ring *ring = writer->ring;
    unsigned chunk = take_chunk(ring);

    if (!chunk)
        return false;
    /* A calm daemon sleeps for long. The thread then announces itself again, which wakes it. */
    if (chunk >= FIRST_WAKING_CHUNK && chunk % WAKING_STEP == 0)
        dft_own_writer.reading = UINT32_MAX;

    uint64_t next = ((position >> 32) + 1) << 32 | DFT_POSITION(writer->lane, chunk, 0);
    if (advance(&ring->lanes[writer->lane], &position, next)) {
        struct dftracer_probe_record *link = record_at(writer, position);

        link->kind = DFT_LINK_KIND;
        link->flags = chunk;
        link->size = DFT_LINK_SIZE;
        dft_ring_commit(link);
    } else {
        __atomic_and_fetch(&ring->taken[chunk / 64], ~(1ull << chunk % 64), __ATOMIC_ACQ_REL);
    }
    return true;
}

static void count_loss(struct dft_lane *lane, uint64_t time_ns)
{
    if (!DFT_LOAD(lane->loss_start_ns))
        DFT_STORE(lane->loss_start_ns, time_ns);
    DFT_STORE(lane->loss_end_ns, time_ns);
    __atomic_add_fetch(&lane->lost, 1, __ATOMIC_ACQ_REL);
}

static bool has_room(uint64_t position, uint32_t room)
{
    return DFT_OFFSET_AT(position) + room + DFT_LINK_SIZE <= DFT_CHUNK_SIZE;
}

static struct dftracer_probe_record *reserve(const struct dft_writer *writer, uint32_t size,
                                             uint64_t time_ns, uint64_t *position)
{
    struct dft_lane *lane = &writer->ring->lanes[writer->lane];
    uint32_t room = DFT_PADDED(size);

    for (*position = DFT_LOAD(lane->reserved);;) {
        if (has_room(*position, room)) {
            if (advance(lane, position, *position + room))
                break;
        } else if (begin_chunk(writer, *position)) {
            *position = DFT_LOAD(lane->reserved);
        } else {
            count_loss(lane, time_ns);
            return NULL;
        }
    }

    struct dftracer_probe_record *record = record_at(writer, *position);
    DFT_STORE(record->size, size);
    record->sequence = writer->tid;
    return record;
}

struct dftracer_probe_record *dft_ring_reserve(const struct dft_writer *writer, uint32_t size,
                                               uint64_t time_ns)
{
    return reserve(writer, size, time_ns, &(uint64_t){0});
}

/*
 * The model is read before the room is taken. Should the lane leave its chunk meanwhile, which the
 * reader then wipes, the room is refused.
 */
static inline bool write_repeat(const struct dft_writer *writer, const struct dft_slot *slot,
                                uint32_t size, uint64_t model_position, uint64_t end_ns)
{
    struct dft_lane *lane = &writer->ring->lanes[writer->lane];
    uint64_t position = DFT_LOAD(lane->reserved);

    if ((position ^ model_position) >= DFT_CHUNK_SIZE)
        return false;

    const struct dftracer_probe_record *model = record_at(writer, model_position);
    const word_t *words = (const void *)slot, *model_words = (const void *)model;
    uint64_t delay_ns = slot->head.start_ns - model->start_ns;
    uint64_t duration_ns = end_ns - slot->head.start_ns, mask = 0;
    union dft_first_word first = {
        .repeat = {DFT_REPEAT_SAME, DFT_OFFSET_AT(model_position) / WORD, duration_ns, delay_ns}};
    uint32_t room = WORD;

    if (model->size != size || first.repeat.delay_ns != delay_ns ||
        first.repeat.duration_ns != duration_ns)
        return false;
    for (unsigned at = DFT_FIRST_PATCHED_WORD; at * WORD < size; at++) {
        if (words[at] != model_words[at]) {
            room += mask ? WORD : 2 * WORD;
            mask |= 1ull << at;
        }
    }
    if (2 * room > size || !has_room(position, room) || !advance(lane, &position, position + room))
        return false;

    struct dftracer_probe_record *record = record_at(writer, position);
    word_t *first_word = (void *)record, *patch = first_word + 1;

    if (mask) {
        DFT_STORE(record->size, room);
        __atomic_thread_fence(__ATOMIC_RELEASE);
        for (*patch++ = mask; mask; mask &= mask - 1)
            *patch++ = words[__builtin_ctzll(mask)];
        first.repeat.form = DFT_REPEAT_PATCHED;
    }
    DFT_STORE(*first_word, first.word);
    return true;
}

__attribute__((noinline)) static void write_model(const struct dft_writer *writer,
                                                  const struct dft_slot *slot, uint32_t size,
                                                  uint64_t *model, uint64_t end_ns)
{
    uint64_t position;
    struct dftracer_probe_record *record = reserve(writer, size, end_ns, &position);

    if (!record)
        return;
    record->kind = DFTRACER_PROBE_REGION;
    record->start_ns = slot->head.start_ns;
    record->end_ns = end_ns;
    record->level = slot->head.level;
    memcpy(record + 1, slot->text, DFT_PADDED(size) - sizeof(*record));
    dft_ring_commit(record);
    DFT_STORE(*model, position);
}

void dft_ring_write_slot(struct dft_writer *writer, const struct dft_slot *slot, uint32_t size,
                         const void *site, uint64_t end_ns)
{
    uint64_t hash = ((uintptr_t)site + slot->head.level) * 0x9e3779b97f4a7c15;
    uint64_t *model = &writer->models[(hash >> 32) * DFT_MODELS >> 32];

    if (!write_repeat(writer, slot, size, DFT_LOAD(*model), end_ns))
        write_model(writer, slot, size, model, end_ns);
}
