/*
 * Takes the numbers out of trace lines, for scanner.py. It knows no meaning of a line.
 *
 * A line's shape is the line with its changing values taken out. Most lines have the shape of an
 * earlier one, so they need only be compared with it. Anything but flat, unspaced, unescaped ASCII
 * is left to DuckDB.
 */
#include <endian.h>
#include <stdio.h>
#include <string.h>

#include "arrays.h"

/* scanner.py has the same order. */
enum column {
    ID,
    PID,
    TID,
    TS,
    DUR,
    HOST,
    FILE_HASH,
    STACK,
    OFFSET,
    RET,
    STORAGE_BYTES,
    WAITED,
    BYTES,
    SHAPE,
    LINE_START,
    LINE_END,
    ARGS_START,
    ARGS_END,
    /* What else a value may be. */
    ANY_NUMBER,
    ANY_TEXT,
    OF_SHAPE,
};

enum {
    MOST_HOLES = 48,
    LONGEST_SHAPE = 1024,
    /* An example has up to 16 bytes in each hole. */
    LONGEST_EXAMPLE = LONGEST_SHAPE + 16 * MOST_HOLES + 1,
    MOST_SHAPES = 512,
    SLOTS = 4 * MOST_SHAPES,
    HASH_DIGITS = 16,
    MOST_DIGITS = 18,
    GUESSES = 3,
    SERIES_SLOTS = 1 << 14,
    /* In an example, a column's value is this plus its number. */
    FIRST_MARK = 1000,
};

struct hole {
    uint16_t before; /* bytes of fixed text since the last hole */
    uint16_t column;
};

struct shape {
    size_t length, hole_count;
    struct hole holes[MOST_HOLES];
    char text[LONGEST_SHAPE];
    int followers[GUESSES]; /* the shapes that came next, the latest first; 0 is none */
};

/* SERIES_FIELDS in scanner.py. */
struct series {
    int64_t number, segment, shape, host, pid, tid, present;
};

struct new_series {
    uint32_t *last; /* shared by all scanners */
    struct series *rows;
    size_t count;
};

struct scanner {
    int count, slots[SLOTS], series_count;
    struct series series[SERIES_SLOTS]; /* those met lately; a free slot has the number 0 */
    struct shape shapes[MOST_SHAPES + 1];
};

struct key {
    const char *name;
    enum column column;
};

static const struct key line_keys[] = {
    {"id", ID},       {"pid", PID},       {"tid", TID},      {"ts", TS},         {"dur", DUR},
    {"ph", OF_SHAPE}, {"name", OF_SHAPE}, {"cat", OF_SHAPE}, {"type", OF_SHAPE}, {NULL, ANY_TEXT},
};
static const struct key arg_keys[] = {
    {"hhash", HOST},
    {"fhash", FILE_HASH},
    {"stack_hash", STACK},
    {"offset", OFFSET},
    {"ret", RET},
    {"storage_bytes", STORAGE_BYTES},
    {"waited", WAITED},
    {"bytes", BYTES},
    {"via", OF_SHAPE},
    {"filter_uncertain", OF_SHAPE},
    {"unfinished", OF_SHAPE},
    {NULL, ANY_TEXT},
};

#define EACH_BYTE(value) (UINT64_C(0x0101010101010101) * (value))

static bool is_hash(enum column column)
{
    return column == HOST || column == FILE_HASH || column == STACK;
}

static uint64_t word_at(const char *at, size_t bytes)
{
    uint64_t word = 0;

    memcpy(&word, at, bytes);
    return le64toh(word);
}

/* For texts this short, a call of memcmp takes longer than the comparison. */
static inline bool is_same(const char *one, const char *other, size_t length)
{
    uint64_t differs = 0;

    if (length >= 8) {
        for (size_t at = 0; at + 8 < length; at += 8)
            differs |= word_at(one + at, 8) ^ word_at(other + at, 8);
        return !differs && word_at(one + length - 8, 8) == word_at(other + length - 8, 8);
    }
    if (length >= 4)
        return word_at(one, 4) == word_at(other, 4) &&
               word_at(one + length - 4, 4) == word_at(other + length - 4, 4);
    while (length--)
        differs |= (uint8_t)(one[length] ^ other[length]);
    return !differs;
}

/* The high bit of each byte that lies between these two. A byte that is no ASCII has none. */
static uint64_t bytes_between(uint64_t word, uint8_t least, uint8_t most)
{
    uint64_t low = word & EACH_BYTE(0x7f);

    return (low + EACH_BYTE(0x80 - least)) & ~(low + EACH_BYTE(0x7f - most)) & ~word &
           EACH_BYTE(0x80);
}

/* Each byte holds a digit's value. Neighbours are joined: to 2 digits, to 4, and to 8. */
static inline uint64_t eight_digits(uint64_t word, uint64_t base)
{
    word = (word * base + (word >> 8)) & 0x00ff00ff00ff00ff;
    word = (word * base * base + (word >> 16)) & 0x0000ffff0000ffff;
    return (word * base * base * base * base + (word >> 32)) & 0xffffffff;
}

/* Each of these three returns the end of a value, or NULL. None passes `end`, the line's newline.
 */
static inline const char *read_number(const char *at, const char *end, bool may_be_negative,
                                      int64_t *value)
{
    bool negative = may_be_negative && *at == '-';
    const char *first = at + negative;
    uint64_t sum = 0;

    for (at = first; end - at >= 8 && bytes_between(word_at(at, 8), '0', '9') == EACH_BYTE(0x80);
         at += 8)
        sum = 100000000 * sum + eight_digits(word_at(at, 8) & EACH_BYTE(0xf), 10);
    for (; (uint8_t)(*at - '0') < 10; at++)
        sum = 10 * sum + (uint8_t)(*at - '0');
    if (at == first || at - first > (may_be_negative ? MOST_DIGITS : MOST_DIGITS + 1) ||
        sum > INT64_MAX || (*first == '0' && (negative || at - first > 1)))
        return NULL;
    *value = negative ? -(int64_t)sum : (int64_t)sum;
    return at;
}

static inline const char *read_hash(const char *at, const char *end, int64_t *value)
{
    uint64_t sum = 0;

    if (end - at < HASH_DIGITS)
        return NULL;
    for (int n = 0; n < HASH_DIGITS; n += 8) {
        uint64_t word = word_at(at + n, 8), letters = bytes_between(word, 'a', 'f');

        if ((letters | bytes_between(word, '0', '9')) != EACH_BYTE(0x80))
            return NULL;
        sum = sum << 32 | eight_digits((word & EACH_BYTE(0xf)) + (letters >> 7) * 9, 16);
    }
    *value = (int64_t)sum;
    return at + HASH_DIGITS;
}

static const char *read_text(const char *at)
{
    while ((int8_t)*at >= ' ' && *at != '"' && *at != '\\')
        at++;
    return *at == '"' ? at : NULL;
}

/* Puts the line's values in `row`, if it has this shape. `end` is its newline. */
static bool match(const struct shape *shape, const char *at, const char *end, int64_t *row,
                  size_t stride)
{
    const char *fixed = shape->text, *line = at;

    for (size_t n = 0; n < shape->hole_count; n++) {
        struct hole hole = shape->holes[n];
        int64_t value = 0;

        if (end - at < hole.before || !is_same(at, fixed, hole.before))
            return false;
        at += hole.before;
        fixed += hole.before;
        if (hole.column == ANY_TEXT)
            at = read_text(at);
        else if (is_hash(hole.column))
            at = read_hash(at, end, &value);
        else if (hole.column == ARGS_START || hole.column == ARGS_END)
            value = at - line;
        else
            at = read_number(at, end, hole.column > DUR, &value);
        if (!at)
            return false;
        if (hole.column < ANY_NUMBER)
            row[hole.column * stride] = value;
    }
    return end - at == shape->text + shape->length - fixed && is_same(at, fixed, end - at);
}

struct lesson {
    struct shape *shape;
    const char *at, *copied, *end;
};

/* Adds the text up to `start` to the shape, and a hole from there to `end`. */
static bool add_hole(struct lesson *lesson, const char *start, const char *end, enum column column)
{
    struct shape *shape = lesson->shape;
    size_t before = start - lesson->copied;

    if (shape->hole_count == MOST_HOLES || before >= LONGEST_SHAPE - shape->length)
        return false;
    memcpy(shape->text + shape->length, lesson->copied, before);
    shape->length += before;
    shape->holes[shape->hole_count++] = (struct hole){before, column};
    lesson->copied = end;
    return true;
}

static bool learn_value(struct lesson *lesson, enum column column)
{
    const char *start = lesson->at, *end;
    int64_t value;

    if (*start == '"') {
        if (!(end = read_text(++start)))
            return false;
        lesson->at = end + 1;
        if (column < SHAPE && !is_hash(column))
            return false;
    } else if ((end = read_number(start, lesson->end, column > DUR, &value))) {
        lesson->at = end;
        if (is_hash(column))
            return false;
        column = column == ANY_TEXT ? ANY_NUMBER : column;
    } else {
        size_t length = !strncmp(start, "true", 4) ? 4 : !strncmp(start, "false", 5) ? 5 : 0;

        lesson->at += length;
        return length && column > SHAPE;
    }
    return column == OF_SHAPE || add_hole(lesson, start, end, column);
}

/* Reads `"key":`, and gives its row of `keys`. */
static const struct key *learn_key(struct lesson *lesson, const struct key *keys)
{
    const char *name = lesson->at + 1, *end = *lesson->at == '"' ? read_text(name) : NULL;

    if (!end || end[1] != ':')
        return NULL;
    lesson->at = end + 2;
    while (keys->name && (strncmp(keys->name, name, end - name) != 0 || keys->name[end - name]))
        keys++;
    return keys;
}

static bool learn_member(struct lesson *lesson, const struct key *keys, unsigned *seen)
{
    const struct key *key = learn_key(lesson, keys);

    if (!key || (key->name && *seen & 1U << (key - keys)))
        return false;
    *seen |= 1U << (key - keys);
    return (key->name || keys == arg_keys) && learn_value(lesson, key->column);
}

/* A line has known keys, and ends with its args. */
static bool learn(struct shape *shape, const char *line, const char *end)
{
    static const char args[] = "\"args\":{";
    struct lesson lesson = {shape, line + 1, line, end};
    unsigned seen = 0;

    shape->length = shape->hole_count = 0;
    memset(shape->followers, 0, sizeof(shape->followers));
    if (*line != '{')
        return false;
    while (strncmp(lesson.at, args, sizeof(args) - 1) != 0)
        if (!learn_member(&lesson, line_keys, &seen) || *lesson.at++ != ',')
            return false;
    lesson.at += sizeof(args) - 2;
    if (!add_hole(&lesson, lesson.at, lesson.at, ARGS_START))
        return false;
    seen = 0;
    do {
        lesson.at++;
        if (!learn_member(&lesson, arg_keys, &seen))
            return false;
    } while (*lesson.at == ',');
    if (end - lesson.at != 2 || memcmp(lesson.at, "}}", 2) != 0 ||
        !add_hole(&lesson, end - 1, end - 1, ARGS_END))
        return false;
    shape->text[shape->length++] = '}';
    return true;
}

static uint64_t hash_bytes(const char *text, size_t length)
{
    uint64_t hash = length;
    size_t at = 0;

    for (; at + 8 <= length; at += 8)
        hash = mix(hash ^ word_at(text + at, 8));
    return mix(hash ^ word_at(text + at, length - at));
}

/* The number of the line's shape, from 1, or 0. */
static int find_shape(struct scanner *scanner, const char *line, const char *end)
{
    struct shape *new = &scanner->shapes[scanner->count + 1];
    size_t slot;

    if (!learn(new, line, end))
        return 0;
    for (slot = hash_bytes(new->text, new->length) % SLOTS; scanner->slots[slot];
         slot = (slot + 1) % SLOTS) {
        const struct shape *old = &scanner->shapes[scanner->slots[slot]];

        if (old->length == new->length && old->hole_count == new->hole_count &&
            !memcmp(old->text, new->text, new->length) &&
            !memcmp(old->holes, new->holes, new->hole_count * sizeof(*new->holes)))
            return scanner->slots[slot];
    }
    if (scanner->count + 1 == MOST_SHAPES)
        return 0;
    return scanner->slots[slot] = ++scanner->count;
}

static int read_line(struct scanner *scanner, int last, const char *line, const char *end,
                     int64_t *row, size_t stride)
{
    int *guesses = scanner->shapes[last].followers, found = 0, rank = 0;

    for (; rank < GUESSES && !found; rank++)
        if (guesses[rank] && match(&scanner->shapes[guesses[rank]], line, end, row, stride))
            found = guesses[rank];
    if (!found) {
        found = find_shape(scanner, line, end);
        if (!found || !match(&scanner->shapes[found], line, end, row, stride))
            return 0;
    }
    while (--rank)
        guesses[rank] = guesses[rank - 1];
    return guesses[0] = found;
}

EXPORTED size_t scanner_size(void)
{
    return sizeof(struct scanner);
}

/* Fills up to `capacity` rows of each column, one for each line that has a shape. */
EXPORTED size_t scan_lines(struct scanner *scanner, const char *text, size_t length,
                           int64_t *columns, size_t capacity)
{
    const char *line = text, *end;
    size_t rows = 0;
    int last = 0;

    scanner->count = 0;
    memset(scanner->slots, 0, sizeof(scanner->slots));
    memset(scanner->shapes[0].followers, 0, sizeof(scanner->shapes[0].followers));
    for (; rows < capacity && (end = memchr(line, '\n', text + length - line)); line = end + 1) {
        int64_t *row = columns + rows;

        if (!(last = read_line(scanner, last, line, end, row, capacity)))
            continue;
        row[SHAPE * capacity] = last - 1;
        row[LINE_START * capacity] = line - text;
        row[LINE_END * capacity] = end - text;
        row[ARGS_START * capacity] += line - text;
        row[ARGS_END * capacity] += line - text;
        rows++;
    }
    return rows;
}

/* A series that has been forgotten goes on under a new number. */
static uint32_t number_of(struct scanner *scanner, struct series series, struct new_series *new)
{
    uint64_t hash = mix((uint64_t)series.segment << 16 ^ (uint64_t)series.shape << 48 ^
                        (uint64_t)series.host ^ (uint64_t)series.pid << 24 ^ (uint64_t)series.tid);
    struct series *slot;

    if (scanner->series_count == SERIES_SLOTS / 2) {
        memset(scanner->series, 0, sizeof(scanner->series));
        scanner->series_count = 0;
    }
    while ((slot = &scanner->series[hash++ % SERIES_SLOTS])->number)
        if (slot->tid == series.tid && slot->shape == series.shape && slot->pid == series.pid &&
            slot->segment == series.segment && slot->host == series.host)
            return (uint32_t)slot->number;
    series.number = __atomic_add_fetch(new->last, 1, __ATOMIC_RELAXED);
    *slot = new->rows[new->count++] = series;
    scanner->series_count++;
    return (uint32_t)series.number;
}

static int64_t value_of(struct table lines, size_t row, enum column column, int64_t present)
{
    return present >> column & 1 ? AT(lines, column, row) : 0;
}

/* Returns false if a number is too large for its column. */
static bool put_plain_call(struct table lines, size_t row, int64_t present,
                           const struct plain_columns *out, size_t at)
{
    int64_t id = AT(lines, ID, row), dur = AT(lines, DUR, row);
    int64_t ret = value_of(lines, row, RET, present),
            waited = value_of(lines, row, WAITED, present);
    int64_t fetched = value_of(lines, row, STORAGE_BYTES, present);

    out->id[at] = (uint32_t)id;
    out->ts[at] = AT(lines, TS, row);
    out->dur[at] = (uint32_t)dur;
    out->file[at] = (uint64_t)value_of(lines, row, FILE_HASH, present);
    out->stack_key[at] = (uint64_t)value_of(lines, row, STACK, present);
    out->offset[at] = value_of(lines, row, OFFSET, present);
    out->ret[at] = (int32_t)ret;
    out->storage_bytes[at] = (int32_t)fetched;
    out->waited[at] = (int32_t)waited;
    return id == (uint32_t)id && dur == (uint32_t)dur && ret == (int32_t)ret &&
           fetched == (int32_t)fetched && waited == (int32_t)waited;
}

/*
 * Moves the plain calls from what scan_lines found to `out`, and returns how many. `shapes` has two
 * cells for each shape: its lasting number, or -1 if it is not plain, and a bit for each column.
 */
EXPORTED size_t take_plain_calls(struct scanner *scanner, const struct table *scanned, size_t count,
                                 const struct table *shapes, int64_t segment,
                                 const struct plain_columns *out, struct new_series *new)
{
    const struct table lines = *scanned;
    size_t taken = 0;

    for (size_t row = 0; row < count; row++) {
        const int64_t *shape = &AT(*shapes, AT(lines, SHAPE, row), 0);

        if (shape[0] >= 0 && put_plain_call(lines, row, shape[1], out, taken)) {
            struct series series = {
                .segment = segment,
                .shape = shape[0],
                .host = AT(lines, HOST, row),
                .pid = AT(lines, PID, row),
                .tid = AT(lines, TID, row),
                .present = shape[1],
            };

            out->series[taken++] = number_of(scanner, series, new);
            continue;
        }
        for (int column = 0; column <= ARGS_END; column++)
            AT(lines, column, row - taken) = AT(lines, column, row);
    }
    return taken;
}

/* A line of that shape, in which each column has its mark. Returns 0 past the last shape. */
EXPORTED size_t write_example(const struct scanner *scanner, int number, char out[LONGEST_EXAMPLE])
{
    const struct shape *shape;
    const char *fixed;
    char *at = out;

    if (number >= scanner->count)
        return 0;
    shape = &scanner->shapes[number + 1];
    fixed = shape->text;
    for (size_t n = 0; n < shape->hole_count; n++) {
        struct hole hole = shape->holes[n];
        unsigned mark = FIRST_MARK + hole.column;

        at = mempcpy(at, fixed, hole.before);
        fixed += hole.before;
        if (is_hash(hole.column))
            at += snprintf(at, HASH_DIGITS + 1, "%016x", mark);
        else if (hole.column < SHAPE)
            at += snprintf(at, HASH_DIGITS + 1, "%u", mark);
        else if (hole.column >= ANY_NUMBER)
            *at++ = '0';
    }
    *at++ = '}';
    return at - out;
}

/* Copies the spans of the text one after another, with `separator` after each unless it is 0. */
EXPORTED void join_spans(const char *text, const int64_t *starts, const int64_t *ends, size_t count,
                         char separator, char *out)
{
    for (size_t n = 0; n < count; n++) {
        out = mempcpy(out, text + starts[n], ends[n] - starts[n]);
        if (separator)
            *out++ = separator;
    }
}

EXPORTED void hash_spans(const char *text, const int64_t *starts, const int64_t *ends, size_t count,
                         uint64_t *out)
{
    for (size_t n = 0; n < count; n++)
        out[n] = hash_bytes(text + starts[n], ends[n] - starts[n]);
}

/* For sources.py, since Python would hold up the other threads while it looked. */
EXPORTED size_t count_lines(const char *text, size_t length)
{
    typedef int8_t bytes __attribute__((vector_size(16)));
    size_t lines = 0, at = 0;

    while (length - at >= INT8_MAX * sizeof(bytes)) {
        bytes counts = {0}, next;

        for (int n = 0; n < INT8_MAX; n++, at += sizeof(next)) {
            memcpy(&next, text + at, sizeof(next));
            counts -= (bytes)(next == '\n');
        }
        for (size_t n = 0; n < sizeof(counts); n++)
            lines += (size_t)counts[n];
    }
    for (; at < length; at++)
        lines += text[at] == '\n';
    return lines;
}

/* Where `word` first is from `start` on, or -1. It is fast if the word's first byte is rare. */
EXPORTED ptrdiff_t find_rare(const char *text, size_t length, size_t start, const char *word)
{
    const char *end = text + length;
    size_t size = strlen(word);

    for (const char *at = text + start; at < end && (at = memchr(at, *word, end - at)); at++)
        if ((size_t)(end - at) >= size && is_same(at, word, size))
            return at - text;
    return -1;
}
