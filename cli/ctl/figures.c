#include "figures.h"

#include "lib/base/text.h"
#include "lib/client/stalls.h"

#include <pwd.h>

#define STALL_SECONDS 0.1
#define NARROWEST 10

const char *format_time(char text[FIGURE_SIZE], double seconds)
{
    uint64_t whole = seconds;

    if (seconds <= 0)
        strcpy(text, "0");
    else if (seconds < 1e-6)
        snprintf(text, FIGURE_SIZE, "%.0f ns", seconds * 1e9);
    else if (seconds < 1e-3)
        snprintf(text, FIGURE_SIZE, "%.1f us", seconds * 1e6);
    else if (seconds < 1)
        snprintf(text, FIGURE_SIZE, "%.1f ms", seconds * 1e3);
    else if (seconds < 60)
        snprintf(text, FIGURE_SIZE, "%.1f s", seconds);
    else if (seconds < 3600)
        snprintf(text, FIGURE_SIZE, "%lum%02lus", whole / 60, whole % 60);
    else
        snprintf(text, FIGURE_SIZE, "%luh%02lum", whole / 3600, whole / 60 % 60);
    return text;
}

double real_in(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

char *user_name(uint64_t uid)
{
    const struct passwd *user = getpwuid(uid);

    return user ? printable(user->pw_name) : format_string("%lu", uid);
}

void print_json(FILE *out, const json_t *json)
{
    json_dumpf(json, out, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
    fputc('\n', out);
}

char *fitted(const char *text, int width)
{
    AUTO_FREE char *visible = printable(text);
    const char *tail = visible;
    int characters = 0;

    width = width < NARROWEST ? NARROWEST : width;
    for (const char *at = visible + strlen(visible); at > visible;)
        if ((*--at & 0xc0) != 0x80 && ++characters == width - 3)
            tail = at;
    return characters > width ? format_string("...%s", tail) : copy_string(visible);
}

static int larger_first(const void *left, const void *right, void *argument)
{
    for (const char **key = argument; *key; key++) {
        double a = real_in(*(json_t *const *)left, *key),
               b = real_in(*(json_t *const *)right, *key);

        if (a != b)
            return a > b ? -1 : 1;
    }
    return 0;
}

void sort_by(json_t *list, const char *key, const char *second_key)
{
    size_t count = json_array_size(list);
    AUTO_FREE json_t **items = must(calloc(count + 1, sizeof(*items)));

    for (size_t i = 0; i < count; i++)
        items[i] = json_incref(json_array_get(list, i));
    qsort_r(items, count, sizeof(*items), larger_first, (const char *[]){key, second_key, NULL});
    for (size_t i = 0; i < count; i++)
        json_array_set_new(list, i, items[i]);
}

json_t *stalls_of(const json_t *recordings)
{
    json_t *stalls = json_array(), *recording, *call;
    size_t i, j;

    json_array_foreach (recordings, i, recording) {
        json_auto_t *own = stalls_in(recording);

        json_array_foreach (own, j, call) {
            json_object_set(call, "id", json_object_get(recording, "id"));
            if (real_in(call, "age_seconds") >= STALL_SECONDS)
                json_array_append(stalls, call);
        }
    }
    sort_by(stalls, "age_seconds", NULL);
    return stalls;
}

void print_stalls(FILE *out, const json_t *stalls, size_t rows, int width)
{
    int used = fprintf(out, "%3s %7s %7s %9s  %-9s ", "ID", "PID", "TID", "IN FLIGHT", "CALL");

    fputs("FILE\n", out);
    for (size_t i = 0; i < rows && i < json_array_size(stalls); i++) {
        const json_t *call = json_array_get(stalls, i);
        AUTO_FREE char *name = printable(*text_in(call, "call")             ? text_in(call, "call")
                                         : json_object_get(call, "stopped") ? "(stopped)"
                                                                            : "-");
        AUTO_FREE char *object = object_in_words(call), *file = fitted(object, width - used);
        AUTO_FREE char *age =
            format_string("%s%s", json_is_true(json_object_get(call, "began_earlier")) ? ">" : "",
                          TIME(real_in(call, "age_seconds")));

        fprintf(out, "%3lu %7lu %7lu %9s  %-9s %s\n", count_in(call, "id"), count_in(call, "pid"),
                count_in(call, "tid"), age, name, file);
    }
}

char *regions_in_words(const json_t *thread)
{
    char *text = copy_string("");
    const json_t *name;
    size_t i;

    json_array_foreach (json_object_get(thread, "regions"), i, name) {
        AUTO_FREE char *outer = text;

        text = format_string("%s%s%s", outer, i ? " > " : "", json_string_value(name) ?: "");
    }
    return text;
}
