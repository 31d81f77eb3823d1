#include "matches.h"

#include <endian.h>
#include <sys/param.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#define GAP_MAX 8     /* before a hint, so many bytes are taken as the end of a number */
#define MATCH_MAX 256 /* deflate allows 2 more, by a symbol of their own */
#define WORTHWHILE 5
#define WORTHWHILE_FAR 16 /* past NEAR, a short match only keeps the search from a cheaper one */
#define NEAR 4096
#define SEARCH_BITS 11

struct finder {
    const uint8_t *text;
    uint32_t size, done;
    uint32_t *token;
};

static inline uint64_t word_at(const uint8_t *text)
{
    uint64_t word;

    memcpy(&word, text, sizeof(word));
    return le64toh(word);
}

#ifdef __SSE2__
#define STRIDE 32
#define BITS_PER_BYTE 1

static inline uint32_t equal_bytes(const uint8_t *a, const uint8_t *b)
{
    return _mm_movemask_epi8(
        _mm_cmpeq_epi8(_mm_loadu_si128((const void *)a), _mm_loadu_si128((const void *)b)));
}

/* Its lowest set bit, divided by BITS_PER_BYTE, is the first byte that differs. */
static inline uint64_t differences(const uint8_t *a, const uint8_t *b)
{
    return ~(equal_bytes(a, b) | equal_bytes(a + 16, b + 16) << 16);
}
#else
#define STRIDE 8
#define BITS_PER_BYTE 8

static inline uint64_t differences(const uint8_t *a, const uint8_t *b)
{
    return word_at(a) ^ word_at(b);
}
#endif

/* Where the text from `at` on first differs from that so far before it, as far as a match goes. */
static inline uint32_t match_end(const struct finder *finder, uint32_t at, uint32_t distance)
{
    const uint8_t *next = finder->text + at, *earlier = next - distance;
    size_t length = 0;
    uint64_t found;

    if (distance - 1 >= DISTANCE_MAX)
        return at;
    while (!(found = differences(next + length, earlier + length)))
        if ((length += STRIDE) == MATCH_MAX)
            return MIN(at + length, finder->size);
    return MIN(at + length + __builtin_ctzll(found) / BITS_PER_BYTE, finder->size);
}

/* If it is long enough. With no branch, since none could foresee that. */
static inline void take_match(struct finder *finder, uint32_t distance, uint32_t end)
{
    struct split far = split_number(distance - 1, 1);
    bool is_taken = end >= finder->done + WORTHWHILE;

    *finder->token = TOKEN(MATCH, end - finder->done - MATCH_MIN, far.symbol, far.extra);
    finder->token += is_taken;
    finder->done += (end - finder->done) & -is_taken;
}

/* At most GAP_MAX. It makes tokens of that many, and keeps those that it needs. */
static inline void take_literals(struct finder *finder, uint32_t count)
{
    const uint8_t *next = finder->text + finder->done;

#pragma GCC unroll 4
    for (int i = 0; i < GAP_MAX; i += 2)
        finder->token[i / 2] = TOKEN(TWO_LITERALS, next[i], next[i + 1], 0);
    finder->token[count / 2] = TOKEN(ONE_LITERAL, next[count & ~1], 0, 0);
    finder->token += (count + 1) / 2;
    finder->done += count;
}

/* How many of the eight bytes, from the first on, are digits or lower-case letters up to 'g'. */
static inline uint32_t count_digits(uint64_t word)
{
    const uint64_t ones = 0x0101010101010101, high = 0x80 * ones;
    uint64_t low = word & ~high;
    uint64_t digits = (low + (0x80 - '0') * ones) & ~(low + (0x7f - '9') * ones);
    uint64_t letters = (low + (0x80 - 'a') * ones) & ~(low + (0x7f - 'f') * ones);
    uint64_t others = ~(digits | letters) & high;

    return others ? __builtin_ctzll(others) / 8 : 8;
}

/* Where no hint helps. It tries at each word's start for the last time that it met those bytes. */
static inline void search(struct finder *finder, uint32_t *met, uint32_t until)
{
    while (finder->done + GAP_MAX < until) {
        const uint8_t *next = finder->text + finder->done;
        /* The last match may have run into a hash by chance. */
        uint32_t back = finder->done >= 2 && next[-2] == '"';
        uint32_t *last = &met[word_at(next - back) * 0x9e3779b97f4a7c15 >> (64 - SEARCH_BITS)];
        uint32_t distance = finder->done - back - *last,
                 end = match_end(finder, finder->done, distance);

        *last = finder->done - back;
        if (end >= finder->done + (distance < NEAR ? WORTHWHILE : WORTHWHILE_FAR)) {
            take_match(finder, distance, end);
            continue;
        }
        uint32_t count = count_digits(word_at(next));

        take_literals(finder, count ?: 1);
        if (count == GAP_MAX && finder->done + GAP_MAX < until)
            take_literals(finder, count_digits(word_at(next + GAP_MAX)));
    }
}

size_t find_matches(uint32_t *tokens, const struct lines *lines)
{
    struct finder finder = {(const uint8_t *)lines->text, lines->size, 0, tokens};
    uint32_t hinted[HINT_KINDS] = {}, met[1 << SEARCH_BITS] = {};

    for (size_t i = 0; i <= lines->hint_count; i++) {
        uint32_t hint = i < lines->hint_count ? lines->hints[i] : HINT(lines->size, 0);
        uint32_t at = hint / HINT_KINDS, *last = &hinted[hint % HINT_KINDS], distance = at - *last;

        *last = at;
        search(&finder, met, at);
        take_literals(&finder, at - MIN(at, finder.done));
        take_match(&finder, distance, match_end(&finder, at, distance));
    }
    return finder.token - tokens;
}
