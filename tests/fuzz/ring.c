/*
 * A job that writes what it likes to its region ring, between readings. Each step is a struct step
 * and its bytes. The reader must stay within the ring, end, and pass on only copies of a sane size.
 */
#include "daemon/layers/probe_record.h"
#include "daemon/layers/ring_reader.h"

#include <assert.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/param.h>

#define READINGS_MAX 8

enum area { HEAD, LANES, SLOTS, CHUNK, READING, AREAS };

struct step {
    uint8_t area;
    uint8_t which; /* chunk, or enum ring_reading */
    uint16_t offset, size;
};

static bool take(void *ring, struct region_record *record)
{
    CLEANUP(probe_event_free) struct probe_event probe;

    assert((uintptr_t)record - (uintptr_t)ring >= sizeof(struct dft_ring));
    assert(record->size <= DFTRACER_PROBE_MAX_SIZE);
    return probe_event_read(&probe, record, sizeof(*record) + record->size);
}

static void lose(void *ring, struct loss loss)
{
    (void)ring;
    assert(loss.count && loss.start_ns <= loss.end_ns && loss.end_ns <= now_ns());
}

static void read_once(struct ring_reader *reader, const struct step *step)
{
    AUTO_FREE struct open_region *open = NULL;
    size_t count = 0;

    ring_copy_open_regions(reader, &open, &count);
    for (size_t i = 0; i < count; i++) {
        assert(open[i].record.size <= sizeof(open[i].slot));
        take(reader->ring, &open[i].record);
    }
    ring_read(reader, step->which % (READ_LAST + 1), step->offset ?: UINT64_MAX,
              &(struct ring_visitor){take, lose, reader->ring});
}

static size_t offset_of(const struct step *step)
{
    static const size_t starts[] = {
        [HEAD] = offsetof(struct dft_ring, threads),
        [LANES] = offsetof(struct dft_ring, lanes),
        [SLOTS] = offsetof(struct dft_ring, slots),
        [CHUNK] = offsetof(struct dft_ring, chunks),
    };
    enum area area = step->area % AREAS;

    return starts[area] + step->offset + (area == CHUNK ? step->which * DFT_CHUNK_SIZE : 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* Between two pages that cannot be touched. */
    size_t page = getpagesize(), whole = sizeof(struct dft_ring) + 2 * page;
    char *memory = mmap(NULL, whole, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    struct dft_ring *ring = (void *)(memory + page);
    struct ring_reader reader;
    struct step step;
    int readings = 0;

    if (mprotect(ring, sizeof(*ring), PROT_READ | PROT_WRITE))
        abort();
    ring_reader_init(&reader, ring, 0);
    for (size_t at = 0; at + sizeof(step) <= size && readings < READINGS_MAX;) {
        memcpy(&step, data + at, sizeof(step));
        at += sizeof(step);
        if (step.area % AREAS == READING) {
            read_once(&reader, &step);
            readings++;
        } else {
            memcpy((char *)ring + offset_of(&step), data + at, MIN(step.size, size - at));
            at += step.size;
        }
    }
    munmap(memory, whole);
    return 0;
}
