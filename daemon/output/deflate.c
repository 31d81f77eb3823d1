#include "deflate.h"

#include "gzip.h"

#include <endian.h>
#include <sys/param.h>

#define END_OF_BLOCK 256
#define SYMBOLS 286 /* of literals and lengths */
#define DISTANCE_SYMBOLS 30
#define CODE_BITS_MAX 15
#define TOKEN_BYTES_MAX 6
#define FRAME_BYTES_MAX 256
#define SAMPLE_RUN 256 /* of each SAMPLE_STEP tokens, so many are counted */
#define SAMPLE_STEP 2048

/* Lowest bit first. */
struct bits {
    uint32_t value, count;
};

static inline struct split split_first(uint32_t item)
{
    if (item < ITEM(MATCH, 0))
        return (struct split){item % 256, 0, 0};
    struct split length = split_number(item % 256, 2);

    length.symbol += END_OF_BLOCK + 1;
    return length;
}

static int compare_numbers(const void *a, const void *b)
{
    return (*(const uint64_t *)a > *(const uint64_t *)b) -
           (*(const uint64_t *)a < *(const uint64_t *)b);
}

/* Huffman's tree over `count` weights that rise. Returns the depth of the first, which is the most.
 */
static uint32_t find_depths(uint32_t *depths, uint64_t *weights, uint32_t count)
{
    uint32_t parents[2 * SYMBOLS] = {}, leaf = 0, inner = count, root = 2 * count - 2;

    for (uint32_t node = count; node <= root; node++) {
        weights[node] = 0;
        for (int side = 0; side < 2; side++) {
            bool is_leaf = leaf < count && (inner == node || weights[leaf] <= weights[inner]);
            uint32_t child = is_leaf ? leaf++ : inner++;

            weights[node] += weights[child];
            parents[child] = node;
        }
    }
    depths[root] = 0;
    for (uint32_t node = root; node--;)
        depths[node] = depths[parents[node]] + 1;
    return depths[0];
}

static uint32_t reversed(uint32_t value, uint32_t count)
{
    uint32_t result = 0;

    for (; count--; value >>= 1)
        result = result << 1 | (value & 1);
    return result;
}

/* Every symbol gets a code, since the counts are of a sample. */
static void make_codes(struct bits *codes, const uint32_t *counts, uint32_t count)
{
    uint64_t sorted[SYMBOLS], weights[2 * SYMBOLS] = {};
    uint32_t depths[2 * SYMBOLS], next[CODE_BITS_MAX + 2] = {}, least = 1;
    uint32_t unused = 0, used = 0; /* most are the first, and need no sorting */

    for (uint32_t i = 0; i < count; i++)
        sorted[counts[i] ? count - ++used : unused++] = (uint64_t)counts[i] << 32 | i;
    qsort(sorted + unused, used, sizeof(*sorted), compare_numbers);
    do {
        for (uint32_t i = 0; i < count; i++)
            weights[i] = (sorted[i] >> 32) * 4 + least;
        least *= 2;
    } while (find_depths(depths, weights, count) > CODE_BITS_MAX);
    for (uint32_t i = 0; i < count; i++) {
        codes[(uint32_t)sorted[i]].count = depths[i];
        next[depths[i] + 1]++;
    }
    for (int length = 1; length <= CODE_BITS_MAX; length++)
        next[length] = (next[length - 1] + next[length]) * 2;
    for (uint32_t i = 0; i < count; i++)
        codes[i].value = reversed(next[codes[i].count]++, codes[i].count);
}

struct codes {
    struct bits symbols[SYMBOLS], distances[DISTANCE_SYMBOLS];
};

static void choose_codes(struct codes *codes, const uint32_t *tokens, size_t count)
{
    uint32_t firsts[ITEMS] = {}, seconds[ITEMS] = {}, symbols[SYMBOLS] = {};

    for (size_t first = 0; first < count; first += SAMPLE_STEP) {
        for (size_t i = first; i < MIN(count, first + SAMPLE_RUN); i++) {
            firsts[FIRST_ITEM(tokens[i])]++;
            seconds[SECOND_ITEM(tokens[i])]++;
        }
    }
    for (uint32_t item = 0; item < ITEMS; item++)
        symbols[split_first(item).symbol] +=
            firsts[item] + (item < ITEM(ONE_LITERAL, 0) ? seconds[item] : 0);
    make_codes(codes->symbols, symbols, SYMBOLS);
    make_codes(codes->distances, &seconds[ITEM(MATCH, 0)], DISTANCE_SYMBOLS);
}

struct writer {
    char *out;
    uint64_t waiting;
    uint32_t waiting_count;
};

/* Up to 56 of them. It scribbles on eight bytes. */
static inline void put_bits(struct writer *writer, uint64_t value, uint32_t count)
{
    uint64_t waiting = writer->waiting | value << writer->waiting_count;
    uint64_t bytes = htole64(waiting);

    memcpy(writer->out, &bytes, sizeof(bytes));
    count += writer->waiting_count;
    *writer = (struct writer){writer->out + count / 8, waiting >> (count & ~7u), count % 8};
}

/* The codes' lengths go in four bits each. To shorten that would save too little. */
static void put_block_header(struct writer *writer, const struct codes *codes)
{
    put_bits(writer, 1 | 2 << 1, 3); /* the last block, with codes of its own */
    put_bits(writer, SYMBOLS - 257, 5);
    put_bits(writer, DISTANCE_SYMBOLS - 1, 5);
    put_bits(writer, 19 - 4, 4);
    for (int i = 0; i < 19; i++)
        put_bits(writer, i < 3 ? 0 : 4, 3); /* the first three are for runs */
    for (int i = 0; i < SYMBOLS; i++)
        put_bits(writer, reversed(codes->symbols[i].count, 4), 4);
    for (int i = 0; i < DISTANCE_SYMBOLS; i++)
        put_bits(writer, reversed(codes->distances[i].count, 4), 4);
}

static void put_tokens(struct writer *writer, const struct codes *codes, const uint32_t *tokens,
                       size_t count)
{
    struct bits firsts[ITEMS];
    struct second {
        uint32_t value;
        uint16_t code_count, count; /* the second includes the extra bits */
    } seconds[ITEMS] = {};
    struct writer own = *writer;

    for (uint32_t item = 0; item < ITEMS; item++) {
        struct split parts = split_first(item);
        struct bits code = codes->symbols[parts.symbol];

        firsts[item] =
            (struct bits){code.value | parts.extra << code.count, code.count + parts.extra_count};
        if (item < ITEM(ONE_LITERAL, 0))
            seconds[item] = (struct second){code.value, code.count, code.count};
    }
    for (uint32_t i = 0; i < DISTANCE_SYMBOLS; i++) {
        struct bits code = codes->distances[i];

        seconds[ITEM(MATCH, i)] =
            (struct second){code.value, code.count, code.count + MAX(i / 2, 1) - 1};
    }
    for (const uint32_t *token = tokens; token < tokens + count; token++) {
        struct bits first = firsts[FIRST_ITEM(*token)];
        const struct second *second = &seconds[SECOND_ITEM(*token)];
        uint64_t rest = second->value | EXTRA_OF(*token) << second->code_count;

        put_bits(&own, first.value | rest << first.count, first.count + second->count);
    }
    *writer = own;
}

static char *deflate_hinted(const struct lines *lines, size_t *size)
{
    static const char header[] = {0x1f, (char)0x8b, 8, 0, 0, 0, 0, 0, 0, (char)0xff};
    AUTO_FREE uint32_t *tokens =
        must(reallocarray(NULL, lines->size + HINTED_SLACK, sizeof(*tokens)));
    size_t count = find_matches(tokens, lines);
    char *member = must(malloc(count * TOKEN_BYTES_MAX + FRAME_BYTES_MAX));
    struct writer writer = {.out = mempcpy(member, header, sizeof(header))};
    struct codes codes;

    choose_codes(&codes, tokens, count);
    put_block_header(&writer, &codes);
    put_tokens(&writer, &codes, tokens, count);
    put_bits(&writer, codes.symbols[END_OF_BLOCK].value, codes.symbols[END_OF_BLOCK].count);
    put_bits(&writer, 0, -writer.waiting_count % 8);
    put_bits(&writer, gzip_checksum(lines->text, lines->size), 32);
    put_bits(&writer, lines->size, 32);
    *size = writer.out - member;
    return must(realloc(member, *size));
}

char *deflate_lines(const struct lines *lines, size_t *size)
{
    if (lines->hints)
        return deflate_hinted(lines, size);
    AUTO_FREE char *member = must(malloc(gzip_bound(lines->size)));

    *size = gzip_member(member, lines->text, lines->size);
    return memcpy(must(malloc(*size)), member, *size);
}
