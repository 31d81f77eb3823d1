/*
 * The shared memory in which one copy of libdftracer leaves its regions for a daemon. All zeroes is
 * an empty ring. Released programs hold this layout: another needs another size.
 *
 * A thread writes to a lane, which is a chain of chunks. Lane N begins in chunk N, and takes
 * further chunks from a pool, lowest first, so a ring that is read promptly touches little memory.
 */
#ifndef DFT_REGION_RING_H
#define DFT_REGION_RING_H

#include <dftracer/probe.h>

#define DFT_RING_MAGIC "dftracer ring 1"
#define DFT_RING_NAME "dftracer-regions" /* of a ring that is a memfd */
#define DFT_LANES 64
#define DFT_SLOTS_PER_LANE 64
#define DFT_CHUNKS 512
#define DFT_CHUNK_SIZE 65536

enum dft_listeners {
    DFT_RING_IS_READ = 1,
    DFT_PROBE_UNTIL_READ = 2, /* a forked child's records go to the probe meanwhile */
    DFT_PROBE_ALWAYS = 4,     /* for a daemon that came second, since a ring has one reader */
    DFT_READER_IS_AWAITED = 8,
    DFT_ANY_LISTENER = 0xff,
    DFT_ONE_READING = 0x100, /* the bits above count the times that a daemon took the ring */
};

/*
 * A record in a chunk is a struct dftracer_probe_record, padded to 8 bytes, whose `sequence` is the
 * thread's id. Its `size` is stored first and its `version` last. The reader zeroes what it has
 * read.
 */
#define DFT_PADDED(size) (((size) + 7) & ~7u)
/* A chunk's last record has this kind and no body, and its `flags` are the next chunk. */
#define DFT_LINK_KIND 0xff
#define DFT_LINK_SIZE 8

/*
 * A repeat is a record that is told by its difference from a model: a whole record of the same size
 * that lies before it in its chunk. Most are this one word, and so a burst touches little memory.
 */
struct dft_repeat {
    uint64_t form : 2;   /* where a whole record has its version */
    uint64_t model : 13; /* its offset, in words */
    uint64_t duration_ns : 22;
    uint64_t delay_ns : 27; /* from the model's start to this one's */
};

enum dft_repeat_form {
    DFT_REPEAT_SAME = 2,
    DFT_REPEAT_PATCHED = 3, /* followed by a mask of the model's words that differ, and by those */
};

#define DFT_MODEL_WORDS_MAX 32
#define DFT_FIRST_PATCHED_WORD 3 /* the times end there */

/* The first word of any record. It is loaded, and stored when it completes a repeat, as one. */
union dft_first_word {
    uint64_t word;
    struct dft_repeat repeat;
    struct {
        uint8_t version, kind;
        uint16_t flags;
        uint32_t size;
    } whole;
};

/* Where in a lane: the chunk, exclusive-or the lane's number, above the offset. */
#define DFT_POSITION(lane, chunk, offset) ((uint32_t)((chunk) ^ (lane)) << 16 | (offset))
#define DFT_CHUNK_AT(lane, position) (((position) >> 16 ^ (lane)) % DFT_CHUNKS)
#define DFT_OFFSET_AT(position) ((position)&0xfff8)

struct dft_lane {
    _Alignas(
        128) uint64_t reserved; /* a position, below a count of the chunks that it has filled */
    uint32_t lost;
    uint64_t loss_start_ns; /* until the reader takes it */
    uint64_t loss_end_ns;
    _Alignas(64) uint32_t read; /* these two are for the next reader */
    uint32_t lost_taken;
};

/* A region that is open, as a record with no end. Its `size` is stored last, and 0 if it is free.
 */
struct dft_slot {
    struct dftracer_probe_record head;
    char text[224];
};

struct dft_ring {
    char magic[16];
    uint64_t probe; /* the address of its copy's probe */
    uint32_t pid;   /* a child maps its parent's ring for a moment */
    uint32_t listeners;
    uint32_t clock_is_counter; /* says the reader; see lib/clock.h */

    /* The program asks how many seccomp filters it has, which it may be killed for looking up. */
    _Alignas(64) uint32_t question;
    uint32_t answered;
    uint32_t filters;

    uint32_t threads; /* that have taken a lane */
    uint64_t taken[DFT_CHUNKS / 64];
    struct dft_lane lanes[DFT_LANES];
    char unused[65536 - 256 - DFT_LANES * 128]; /* the whole is whole pages of any size */
    struct dft_slot slots[DFT_LANES * DFT_SLOTS_PER_LANE];
    char chunks[DFT_CHUNKS][DFT_CHUNK_SIZE];
};

_Static_assert(sizeof(struct dft_ring) == DFTRACER_RING_BYTES,
               "the kernel knows a ring by its size");
_Static_assert(DFT_LANES == 64, "the first word of `taken` is the lanes' own chunks");
_Static_assert(DFTRACER_PROBE_MAX_SIZE + DFT_LINK_SIZE < DFT_CHUNK_SIZE, "any record fits a chunk");

#endif
