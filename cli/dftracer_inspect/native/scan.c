/*
 * Takes the numbers out of trace lines, for scanner.py. It knows no meaning of a line.
 *
 * A line's shape is the line with its changing values taken out. Most lines have the shape of an
 * earlier one, so they need only be compared with it. Anything but flat, unspaced, unescaped ASCII
 * is left to DuckDB.
 */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#define EXPORTED __attribute__((visibility("default")))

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

struct scanner {
    int count, slots[SLOTS];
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

/* A hex digit's value, plus one. */
static const uint8_t hex_digits[256] = {
    ['0'] = 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, ['a'] = 11, 12, 13, 14, 15, 16,
};

static bool is_hash(enum column column)
{
    return column == HOST || column == FILE_HASH || column == STACK;
}

/* Each of these three returns the end of a value, or NULL. None passes the line's newline. */
static const char *read_number(const char *at, bool may_be_negative, int64_t *value)
{
    bool negative = may_be_negative && *at == '-';
    const char *first = at + negative;
    uint64_t sum = 0;

    for (at = first; (uint8_t)(*at - '0') < 10; at++)
        sum = 10 * sum + (uint8_t)(*at - '0');
    if (at == first || at - first > (may_be_negative ? MOST_DIGITS : MOST_DIGITS + 1) ||
        sum > INT64_MAX || (*first == '0' && (negative || at - first > 1)))
        return NULL;
    *value = negative ? -(int64_t)sum : (int64_t)sum;
    return at;
}

static const char *read_hash(const char *at, int64_t *value)
{
    uint64_t sum = 0;

    for (int n = 0; n < HASH_DIGITS; n++) {
        uint8_t digit = hex_digits[(uint8_t)at[n]];

        if (!digit)
            return NULL;
        sum = sum << 4 | (uint8_t)(digit - 1);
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

        if (end - at < hole.before || memcmp(at, fixed, hole.before) != 0)
            return false;
        at += hole.before;
        fixed += hole.before;
        if (hole.column == ANY_TEXT)
            at = read_text(at);
        else if (is_hash(hole.column))
            at = read_hash(at, &value);
        else if (hole.column == ARGS_START || hole.column == ARGS_END)
            value = at - line;
        else
            at = read_number(at, hole.column > DUR, &value);
        if (!at)
            return false;
        if (hole.column < ANY_NUMBER)
            row[hole.column * stride] = value;
    }
    return end - at == shape->text + shape->length - fixed && !memcmp(at, fixed, end - at);
}

struct lesson {
    struct shape *shape;
    const char *at, *copied;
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
    } else if ((end = read_number(start, column > DUR, &value))) {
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
    struct lesson lesson = {shape, line + 1, line};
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

    for (size_t at = 0; at < length; at += 8) {
        uint64_t word = 0;

        if (length - at >= 8)
            memcpy(&word, text + at, 8);
        else
            memcpy(&word, text + at, length - at);
        /* SplitMix64's mixer, by which each bit reaches all others. */
        hash ^= word;
        hash = (hash ^ hash >> 30) * 0xbf58476d1ce4e5b9;
        hash = (hash ^ hash >> 27) * 0x94d049bb133111eb;
        hash ^= hash >> 31;
    }
    return hash;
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
