#include "earlier_summary.h"

#include "daemon/output/gzip.h"
#include "lib/base/text.h"
#include "lib/options/settings.h"

#include <jansson.h>

static size_t read_all(int fd, char *bytes, size_t capacity)
{
    size_t size = 0;

    for (ssize_t count; size < capacity && (count = read(fd, bytes + size, capacity - size)) > 0;)
        size += count;
    return size;
}

static void add_array(struct dft_message *settings, const char *field, json_t *array)
{
    AUTO_FREE char *text = must(calloc(json_array_size(array) + 1, sizeof("-9223372036854775808")));
    char *out = text;
    json_t *number;
    size_t i;

    json_array_foreach (array, i, number)
        out += sprintf(out, " %lld", json_integer_value(number));
    dft_message_add(settings, field, text);
}

static void add_value(struct dft_message *settings, const char *key, json_t *value)
{
    AUTO_FREE char *field = format_string(EARLIER_ARG "%s", key);
    AUTO_FREE char *bytes = json_is_string(value) ? raw_bytes(json_string_value(value)) : NULL;

    if (bytes)
        dft_message_add(settings, field, bytes);
    else if (json_is_integer(value))
        dft_message_addf(settings, field, "%lld", json_integer_value(value));
    else if (json_is_array(value))
        add_array(settings, field, value);
}

static void add_line(struct dft_message *settings, json_t *line)
{
    const char *key;
    json_t *value;

    dft_message_add(settings, EARLIER_LINE, json_string_value(json_object_get(line, "name")) ?: "");
    add_value(settings, "ts", json_object_get(line, "ts"));
    add_value(settings, "dur", json_object_get(line, "dur"));
    json_object_foreach (json_object_get(line, "args"), key, value)
        add_value(settings, key, value);
}

/* NULL unless each line is whole. */
static json_t *parse_lines(const char *text, size_t size)
{
    json_auto_t *lines = json_array();

    for (const char *end; size; size -= end + 1 - text, text = end + 1)
        if (!(end = memchr(text, '\n', size)) ||
            json_array_append_new(lines, json_loadb(text, end - text, 0, NULL)))
            return NULL;
    return json_incref(lines);
}

bool earlier_summary_read(int fd, struct dft_message *settings)
{
    AUTO_FREE char *bytes = must(malloc(SUMMARY_SIZE_MAX));
    AUTO_FREE char *text = must(malloc(SUMMARY_SIZE_MAX));
    size_t size = read_all(fd, bytes, SUMMARY_SIZE_MAX);
    size_t unzipped = gunzip_member(text, SUMMARY_SIZE_MAX, bytes, size);
    json_auto_t *lines = unzipped ? parse_lines(text, unzipped) : parse_lines(bytes, size);
    const char *name = NULL;
    int format = 0;
    json_t *line;
    size_t i;

    json_unpack(json_array_get(lines, 1), "{ss s{si}}", "name", &name, "args", "summary_format",
                &format);
    if (size == SUMMARY_SIZE_MAX || !equals(name, "summary") || format != SUMMARY_FORMAT)
        return false;
    json_array_foreach (lines, i, line)
        add_line(settings, line);
    return true;
}
