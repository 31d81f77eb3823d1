#include "ring_reader.h"

#include "ring_repeat.h"

#include <sys/param.h>

#define SOME_BYTES (1 << 20) /* a few milliseconds, which the kernel's ring can wait */
#define STUCK_NS NS_PER_SECOND
#define TURNS_MAX 1024
#define SLOT_LOOKS 8

struct pass {
    struct ring_reader *reader;
    const struct ring_visitor *visitor;
    bool is_last;
    bool is_bounded_by_work; /* and not by the ring's size */
    int64_t bytes_left;
    uint64_t until_ns, next_ns;
    struct region_record record;
    char bytes[DFTRACER_PROBE_MAX_SIZE];
};

void ring_reader_init(struct ring_reader *reader, struct dft_ring *ring, int64_t clock_shift_ns)
{
    *reader = (struct ring_reader){.ring = ring, .clock_shift_ns = clock_shift_ns};
    for (unsigned lane = 0; lane < DFT_LANES; lane++)
        reader->lanes[lane] =
            (struct lane_reader){.position = LOAD(ring->lanes[lane].read),
                                 .lost_taken = LOAD(ring->lanes[lane].lost_taken)};
}

static unsigned lanes_in_use(const struct ring_reader *reader)
{
    uint32_t threads = LOAD(reader->ring->threads);

    return MIN(threads, DFT_LANES);
}

/* 0 stays no time. */
static uint64_t by_our_clock(const struct ring_reader *reader, uint64_t time_ns)
{
    return time_ns ? time_ns - reader->clock_shift_ns : 0;
}

static void lose_one(const struct pass *pass)
{
    uint64_t time_ns = now_ns();

    pass->visitor->lose(pass->visitor->context, (struct loss){1, time_ns, time_ns});
}

static void note_fault(const struct pass *pass)
{
    pass->reader->faults++;
    lose_one(pass);
}

static void take_loss(const struct pass *pass, unsigned lane)
{
    struct dft_lane *shared = &pass->reader->ring->lanes[lane];
    uint32_t *taken = &pass->reader->lanes[lane].lost_taken, count = LOAD(shared->lost) - *taken;

    if (!count)
        return;
    uint64_t start_ns = by_our_clock(
        pass->reader, __atomic_exchange_n(&shared->loss_start_ns, 0, __ATOMIC_ACQ_REL));
    uint64_t end_ns = by_our_clock(pass->reader, LOAD(shared->loss_end_ns)), time_ns = now_ns();

    end_ns = MIN(end_ns ?: time_ns, time_ns);
    STORE(shared->lost_taken, *taken += count);
    pass->visitor->lose(pass->visitor->context,
                        (struct loss){count, MIN(start_ns ?: end_ns, end_ns), end_ns});
}

static void leave_chunk(struct pass *pass, unsigned lane, unsigned next)
{
    struct lane_reader *own = &pass->reader->lanes[lane];
    struct dft_ring *ring = pass->reader->ring;
    unsigned chunk = DFT_CHUNK_AT(lane, own->position), offset = DFT_OFFSET_AT(own->position);

    if (!own->keeps_chunk && chunk >= DFT_LANES) {
        memset(ring->chunks[chunk], 0, offset + DFT_LINK_SIZE);
        __atomic_and_fetch(&ring->taken[chunk / 64], ~(1ull << chunk % 64), __ATOMIC_ACQ_REL);
    }
    pass->bytes_left -= DFT_CHUNK_SIZE - offset;
    own->keeps_chunk = false;
    STORE(ring->lanes[lane].read, own->position = DFT_POSITION(lane, next % DFT_CHUNKS, 0));
}

/* A signal handler may have jumped out of it. Only a full chunk behind it shows that threads run.
 */
static bool gives_up_on_record(struct pass *pass, unsigned lane, uint32_t end)
{
    struct lane_reader *own = &pass->reader->lanes[lane];

    if (pass->is_last)
        return true; /* no loss: its region still has its slot */
    if (DFT_CHUNK_AT(lane, end) == DFT_CHUNK_AT(lane, own->position))
        return false;
    own->stuck_since_ns = own->stuck_since_ns ?: now_ns();
    return now_ns() - own->stuck_since_ns >= STUCK_NS;
}

/* Of the copy in `bytes`. */
static void take_record(struct pass *pass, uint32_t size)
{
    struct dftracer_probe_record *head = (void *)pass->bytes;

    head->start_ns = by_our_clock(pass->reader, head->start_ns);
    head->end_ns = by_our_clock(pass->reader, head->end_ns);
    pass->record.size = size;
    if (!pass->visitor->take(pass->visitor->context, &pass->record))
        note_fault(pass);
}

/* A program may give any time, and one that is yet to come holds nothing up. */
static bool is_for_later(struct pass *pass, uint64_t end_ns)
{
    if (end_ns <= pass->until_ns || end_ns > now_ns())
        return false;
    pass->next_ns = MIN(pass->next_ns, end_ns);
    return true;
}

/* Nothing more in this chunk can be trusted. */
static bool skip_chunk(struct pass *pass, unsigned lane, uint32_t end)
{
    struct lane_reader *own = &pass->reader->lanes[lane];
    unsigned chunk = DFT_CHUNK_AT(lane, own->position);

    note_fault(pass);
    own->keeps_chunk = true;
    leave_chunk(pass, lane, DFT_CHUNK_AT(lane, end));
    if (DFT_CHUNK_AT(lane, end) == chunk)
        own->position = end;
    return true;
}

/* These two return whether the lane can go on. */
static bool read_repeat(struct pass *pass, unsigned lane, uint32_t end, struct dft_repeat repeat)
{
    struct lane_reader *own = &pass->reader->lanes[lane];
    const char *chunk = pass->reader->ring->chunks[DFT_CHUNK_AT(lane, own->position)];
    const struct dftracer_probe_record *head = (const void *)pass->bytes;
    struct expansion sizes =
        ring_expand_repeat(pass->bytes, chunk, DFT_OFFSET_AT(own->position), repeat);

    if (!sizes.record)
        return skip_chunk(pass, lane, end);
    if (is_for_later(pass, by_our_clock(pass->reader, head->end_ns)))
        return false;
    take_record(pass, sizes.record);
    own->stuck_since_ns = 0;
    own->position += sizes.repeat;
    pass->bytes_left -= pass->is_bounded_by_work ? sizes.record : sizes.repeat;
    return true;
}

static bool read_record(struct pass *pass, unsigned lane, uint32_t end)
{
    struct lane_reader *own = &pass->reader->lanes[lane];
    unsigned chunk = DFT_CHUNK_AT(lane, own->position), offset = DFT_OFFSET_AT(own->position);
    const struct dftracer_probe_record *shared = (void *)&pass->reader->ring->chunks[chunk][offset];
    union dft_first_word first = {LOAD(*(const uint64_t *)shared)};
    bool is_complete = first.whole.version;

    if (first.repeat.form >= DFT_REPEAT_SAME)
        return read_repeat(pass, lane, end, first.repeat);
    if (is_complete && first.whole.kind == DFT_LINK_KIND) {
        leave_chunk(pass, lane, first.whole.flags);
        own->stuck_since_ns = 0;
        return true;
    }
    if (!is_complete && !gives_up_on_record(pass, lane, end))
        return false;
    if (!is_complete && !pass->is_last && (first.whole.size || !own->keeps_chunk))
        lose_one(pass);
    own->keeps_chunk |= !is_complete;

    /* A thread that has not stored the size has stored nothing, so zeroes lead to the next. */
    uint32_t size = first.whole.size ?: DFT_LINK_SIZE;
    if (size > DFTRACER_PROBE_MAX_SIZE ||
        offset + DFT_PADDED(size) + DFT_LINK_SIZE > DFT_CHUNK_SIZE)
        return skip_chunk(pass, lane, end);
    if (is_complete && size >= sizeof(*shared) &&
        is_for_later(pass, by_our_clock(pass->reader, LOAD(shared->end_ns))))
        return false;
    if (is_complete) {
        memcpy(pass->bytes, shared, size);
        take_record(pass, size);
        own->stuck_since_ns = 0;
    }
    own->position += DFT_PADDED(size);
    pass->bytes_left -= DFT_PADDED(size);
    return true;
}

static void read_lane(struct pass *pass, unsigned lane)
{
    struct dft_lane *shared = &pass->reader->ring->lanes[lane];
    const struct lane_reader *own = &pass->reader->lanes[lane];
    uint32_t end = LOAD(shared->reserved), before = own->position;

    while (own->position != end && pass->bytes_left > 0 && pass->reader->faults < RING_FAULTS_MAX &&
           read_record(pass, lane, end))
        ;
    if (own->position != before)
        STORE(shared->read, own->position);
    take_loss(pass, lane);
}

struct turn ring_next_turn(const uint64_t *next_ns, size_t count)
{
    struct turn turn = {0, UINT64_MAX};

    for (size_t i = 1; i < count; i++) {
        turn.second_ns = MIN(turn.second_ns, MAX(next_ns[i], next_ns[turn.first]));
        turn.first = next_ns[i] < next_ns[turn.first] ? i : turn.first;
    }
    return turn;
}

/* The lanes take turns, in the order in which their records ended, unless there is a flood. */
static void read_in_order(struct pass *pass, unsigned count, uint64_t until_ns)
{
    uint64_t next_ns[DFT_LANES] = {};

    for (int turns = 0; turns < TURNS_MAX && pass->bytes_left > 0; turns++) {
        struct turn turn = ring_next_turn(next_ns, count);

        if (next_ns[turn.first] > until_ns || next_ns[turn.first] == UINT64_MAX)
            return;
        pass->until_ns = MIN(turn.second_ns, until_ns);
        pass->next_ns = UINT64_MAX;
        read_lane(pass, turn.first);
        next_ns[turn.first] = pass->next_ns;
    }
}

uint64_t ring_read(struct ring_reader *reader, enum ring_reading reading, uint64_t until_ns,
                   const struct ring_visitor *visitor)
{
    unsigned count = lanes_in_use(reader);
    struct pass pass; /* too large to clear */

    pass.reader = reader;
    pass.visitor = visitor;
    pass.is_last = reading == READ_LAST;
    pass.is_bounded_by_work = reading == READ_SOME;
    pass.bytes_left = reading == READ_SOME ? SOME_BYTES : sizeof(*reader->ring);
    if (count > 1)
        read_in_order(&pass, count, until_ns);
    pass.until_ns = until_ns;
    pass.next_ns = UINT64_MAX;
    for (unsigned i = 0; i < count && pass.bytes_left > 0; i++)
        read_lane(&pass, reader->next_lane++ % count);
    return pass.bytes_left > 0 ? pass.next_ns : 0;
}

/* Two copies that agree were not taken while it changed. */
static bool copy_slot(struct dft_slot *copy, const struct dft_slot *shared)
{
    for (int look = 0; look < SLOT_LOOKS && LOAD(shared->head.size); look++) {
        memcpy(copy, shared, sizeof(*copy));
        __atomic_thread_fence(__ATOMIC_ACQUIRE);
        if (!memcmp(copy, shared, sizeof(*copy)))
            return copy->head.size && copy->head.size <= sizeof(*copy);
    }
    return false;
}

void ring_copy_open_regions(const struct ring_reader *reader, struct open_region **regions,
                            size_t *count)
{
    size_t slots = (size_t)lanes_in_use(reader) * DFT_SLOTS_PER_LANE;

    *regions = must(reallocarray(*regions, *count + slots + 1, sizeof(**regions)));
    /* Backwards, so that inner regions mostly come first, as they would have ended. */
    for (size_t i = slots; i--;) {
        struct open_region *region = &(*regions)[*count];

        if (copy_slot(&region->slot, &reader->ring->slots[i])) {
            region->record = (struct region_record){.size = region->slot.head.size};
            region->slot.head.start_ns = by_our_clock(reader, region->slot.head.start_ns);
            ++*count;
        }
    }
}
