#include "ring_repeat.h"

#include "lib/base/basics.h"

#define WORD sizeof(uint64_t)

struct expansion ring_expand_repeat(void *record, const char *chunk, unsigned offset,
                                    struct dft_repeat first)
{
    const uint64_t *model = (const uint64_t *)chunk + first.model;
    const uint64_t *patch = (const uint64_t *)(chunk + offset) + 1;
    uint32_t size = (union dft_first_word){LOAD(*model)}.whole.size, room = WORD;
    struct dftracer_probe_record *head = record;
    uint64_t mask = 0;

    if (size < sizeof(*head) || size > DFT_MODEL_WORDS_MAX * WORD ||
        first.model * WORD + size > offset || offset + room + DFT_LINK_SIZE > DFT_CHUNK_SIZE)
        return (struct expansion){};
    if (first.form == DFT_REPEAT_PATCHED) {
        mask = LOAD(*patch);
        room += (1 + __builtin_popcountll(mask)) * WORD;
    }
    if (mask % (1 << DFT_FIRST_PATCHED_WORD) || mask >> DFT_PADDED(size) / WORD ||
        offset + room + DFT_LINK_SIZE > DFT_CHUNK_SIZE)
        return (struct expansion){};
    memcpy(record, model, size);
    for (; mask; mask &= mask - 1)
        memcpy((char *)record + __builtin_ctzll(mask) * WORD, ++patch, WORD);
    head->start_ns += first.delay_ns;
    head->end_ns = head->start_ns + first.duration_ns;
    return (struct expansion){room, size};
}
