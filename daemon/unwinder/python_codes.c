#include "python_codes.h"

#define WEIGHT_MAX                                                                \
    (8 << 20) /* bytes; what is forgotten can be read again from a living process \
               */

struct codes {
    struct code *table; /* oldest first */
    size_t weight;
    unsigned users;
};

struct codes *codes_new(void)
{
    return codes_share(NEW(struct codes));
}

struct codes *codes_share(struct codes *codes)
{
    codes->users++;
    return codes;
}

static void trim_to(struct codes *codes, size_t weight)
{
    struct code *code, *next;

    HASH_ITER (hh, codes->table, code, next) {
        if (codes->weight <= weight)
            break;
        HASH_DEL(codes->table, code); /* NOLINT(clang-analyzer-unix.Malloc) */
        codes->weight -= code->weight;
        free(code->name);
        free(code->file);
        free(code->lines);
        free(code);
    }
}

void codes_trim(struct codes *codes)
{
    trim_to(codes, WEIGHT_MAX);
}

void codes_release(struct codes *codes)
{
    if (--codes->users)
        return;
    trim_to(codes, 0);
    free(codes);
}

struct code *codes_find(struct codes *codes, uint64_t fingerprint)
{
    struct code *code;

    TABLE_FIND(codes->table, fingerprint, code);
    return code;
}

static char *put_character(char *out, uint32_t character)
{
    /* Python keeps the bytes of a path that is not UTF-8 as these surrogates. */
    if ((character && character < 0x80) || (character >= 0xdc80 && character <= 0xdcff)) {
        *out++ = (char)character;
        return out;
    }
    if (!character || character > 0x10ffff)
        character = '?';
    int following = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);

    *out++ = (char)((following ? 0xff80 >> following : 0) | character >> 6 * following);
    while (following--)
        *out++ = (char)(0x80 | (character >> 6 * following & 63));
    return out;
}

static char *utf8_of(const struct code_text_bytes *text)
{
    if (text->width != 1 && text->width != 2 && text->width != 4)
        return NULL;
    char *utf8 = must(malloc(2 * text->size + 1)), *end = utf8;

    for (size_t at = 0; at + text->width <= text->size; at += text->width) {
        uint32_t character = 0;

        memcpy(&character, text->bytes + at, text->width);
        end = put_character(end, character);
    }
    *end++ = '\0';
    return must(realloc(utf8, end - utf8));
}

struct code *codes_learn(struct codes *codes, uint64_t fingerprint, int first_line,
                         const struct code_text_bytes texts[CODE_TEXTS], bool has_all_lines)
{
    const struct code_text_bytes *lines = &texts[CODE_LINES];
    struct code *code = codes_find(codes, fingerprint);

    if (!code) {
        code = NEW(struct code);
        code->fingerprint = fingerprint;
        code->first_line = first_line;
        TABLE_ADD(codes->table, fingerprint, code);
    }
    if (!code->name)
        code->name = utf8_of(&texts[CODE_NAME]);
    if (!code->file)
        code->file = utf8_of(&texts[CODE_FILE]);
    if (lines->width && !code->has_all_lines && lines->size >= code->lines_size) {
        code->lines =
            memcpy(must(realloc(code->lines, lines->size + 1)), lines->bytes, lines->size);
        code->lines_size = lines->size;
        code->has_all_lines = has_all_lines;
    }
    codes->weight -= code->weight;
    code->weight = sizeof(*code) + code->lines_size + (code->name ? strlen(code->name) : 0) +
                   (code->file ? strlen(code->file) : 0);
    codes->weight += code->weight;
    return code;
}

void codes_learn_record(struct codes *codes, const void *bytes, size_t size)
{
    struct code_text_bytes texts[CODE_TEXTS];
    struct code_record record;
    size_t at = sizeof(record);

    if (size < sizeof(record))
        return;
    memcpy(&record, bytes, sizeof(record));
    for (int which = 0; which < CODE_TEXTS; which++) {
        if (record.sizes[which] > size - at)
            return;
        texts[which] = (struct code_text_bytes){(const uint8_t *)bytes + at, record.sizes[which],
                                                record.widths[which]};
        at += record.sizes[which];
    }
    codes_learn(codes, record.fingerprint, record.first_line, texts, record.has_all_lines);
}
