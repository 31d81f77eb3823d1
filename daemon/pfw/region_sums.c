#include "region_sums.h"

#include "encoder.h"
#include "line.h"
#include "sums.h"

#include <dftracer/constants.h>

#include <math.h>
#include <sys/param.h>

#define ARGS_MAX 33 /* with the level */
#define TEXT_MAX 8192
#define ARG_KEY_MAX 32 /* what an arg adds to a key beyond the program's bytes */
#define KEY_MAX (2 * sizeof(uint64_t) + TEXT_MAX + ARGS_MAX * ARG_KEY_MAX)
#define SUMS_SIZE_MAX (4 << 20) /* to a trace; readers add up a key that is written twice */
#define ARG_ROOM 64

/* An arg that is part of the key, or the running total of an amount. */
struct term {
    struct arg arg, least, most;
};

/* Its key follows its terms, and holds their strings. */
struct region_sum {
    uint64_t interval_start_ns;
    struct call_sums sums;
    const char *name, *category;
    uint32_t size, text_size, term_count;
    UT_hash_handle hh;
    struct term terms[];
};

static bool is_amount(const struct arg *arg)
{
    return arg->use == MT_VALUE && arg->type != ARG_TEXT;
}

static bool is_key(const struct arg *arg)
{
    return arg->use != MT_VALUE && arg->use != MT_IGNORE;
}

/* Whether it is one of the keys under which the amount is written. */
static bool is_figure_of(const char *key, const char *amount)
{
    const char *suffix = starts_with(key, amount) ? key + strlen(amount) : "";

    return equals(suffix, "_sum") || equals(suffix, "_min") || equals(suffix, "_max");
}

/* A tag must not hide a figure of the sum, nor pass for one. */
static bool suits_a_sum(const struct event *region, const struct arg *arg)
{
    if (is_amount(arg))
        return !equals(arg->key, "dur") && (arg->type != ARG_REAL || isfinite(arg->real));
    if (!is_key(arg) || arg->key_length)
        return true;
    for (const struct arg *other = region->args; other < region->args + region->arg_count; other++)
        if (is_amount(other) && is_figure_of(arg->key, other->key))
            return false;
    return !equals(arg->key, "dft_cnt") && !equals(arg->key, "sum_dur") &&
           !is_figure_of(arg->key, "dur");
}

static const char *append(char **out, const char *text)
{
    const char *copy = *out;

    *out = stpcpy(*out, text) + 1;
    return copy;
}

/* Returns its size. A `sum` that is given gets its names and its terms, which point into the key.
 */
static size_t make_key(char *key, const struct event *region, uint64_t interval_start_ns,
                       struct region_sum *sum)
{
    char *body = key + sizeof(uint64_t), *out = mempcpy(body, &interval_start_ns, sizeof(uint64_t));
    const char *name = append(&out, region->name), *category = append(&out, region->category);

    for (const struct arg *arg = region->args; arg < region->args + region->arg_count; arg++) {
        if (!is_key(arg) && !is_amount(arg))
            continue;
        struct arg copy = *arg;

        *out++ = arg->type | is_amount(arg) << 6 | !arg->key_length << 5;
        const char *copied_key = append(&out, arg->key);

        copy.key = arg->key_length ? arg->key : copied_key; /* a ready one is a constant */
        if (arg->type == ARG_TEXT)
            copy.text = append(&out, arg->text);
        else if (is_key(arg))
            out = mempcpy(out, &arg->integer, sizeof(arg->integer));
        if (sum)
            sum->terms[sum->term_count++] = (struct term){copy, copy, copy};
    }
    if (sum) {
        sum->name = name;
        sum->category = category;
    }
    uint64_t hash = hash_text(body, out - body); /* the table hashes only this */

    memcpy(key, &hash, sizeof(hash));
    return out - key;
}

static char *put_figure(char *out, struct arg figure, const char *suffix)
{
    AUTO_FREE char *key = format_string("%s_%s", figure.key, suffix);

    figure.key = key;
    return encode_arg(out, &figure);
}

static char *escaped(const char *text)
{
    char *copy = must(malloc(strlen(text) * ESCAPE_GROWTH + ARG_ROOM));

    *put_json_text(copy, text, strlen(text)) = '\0';
    return copy;
}

static void write_and_free(struct trace *trace, struct region_sum *sum)
{
    AUTO_FREE char *name = escaped(sum->name), *category = escaped(sum->category);
    size_t room = 3 * ((size_t)sum->text_size * ESCAPE_GROWTH + (size_t)sum->term_count * ARG_ROOM);
    char *out = line_begin_counter(trace, room, name, category, SUM_TID);

    for (const struct term *term = sum->terms; term < sum->terms + sum->term_count; term++)
        if (is_amount(&term->arg))
            out = put_figure(put_figure(put_figure(out, term->arg, "sum"), term->least, "min"),
                             term->most, "max");
        else
            out = encode_arg(out, &term->arg);
    out = put_number_arg(out, "dft_cnt", sum->sums.calls);
    line_end_counter(trace, sums_put_durations(out, trace, sum->name, &sum->sums),
                     sum->interval_start_ns);
    trace->events_in_text += sum->sums.calls;
    trace->region_sums_size -= sum->size;
    HASH_DEL(trace->region_sums, sum);
    free(sum);
}

static void begin_sum(struct trace *trace, const struct event *region, uint64_t interval_start_ns,
                      uint64_t ns, size_t key_size)
{
    size_t head_size = sizeof(struct region_sum) + region->arg_count * sizeof(struct term);

    if (trace->region_sums_size >= SUMS_SIZE_MAX)
        region_sums_write(trace, UINT64_MAX);
    struct region_sum *sum = must(calloc(1, head_size + key_size));
    char *key = (char *)sum + head_size;

    sum->interval_start_ns = interval_start_ns;
    sum->sums = (struct call_sums){.calls = 1, .ns = ns, .least_ns = ns, .most_ns = ns};
    sum->size = head_size + key_size;
    sum->text_size = region->text_size;
    make_key(key, region, interval_start_ns, sum);
    if (!trace->region_sums || (int64_t)interval_start_ns < (int64_t)trace->first_region_sum_ns)
        trace->first_region_sum_ns = interval_start_ns;
    HASH_ADD_KEYPTR(hh, trace->region_sums, key, key_size, sum);
    trace->region_sums_size += sum->size;
}

static bool has_room(const struct region_sum *sum, const struct event *region, uint64_t ns)
{
    const struct term *term = sum->terms;
    int64_t total;

    for (const struct arg *arg = region->args; arg < region->args + region->arg_count; arg++) {
        if (is_amount(arg) &&
            (arg->type == ARG_REAL
                 ? !isfinite(term->arg.real + arg->real)
                 : __builtin_add_overflow(term->arg.integer, arg->integer, &total)))
            return false;
        term += is_amount(arg) || is_key(arg);
    }
    return (sum->sums.ns + ns) >> 62 == 0;
}

static void add_amount(struct term *term, const struct arg *arg)
{
    if (arg->type == ARG_REAL) {
        term->arg.real += arg->real;
        term->least.real = MIN(term->least.real, arg->real);
        term->most.real = MAX(term->most.real, arg->real);
    } else {
        term->arg.integer += arg->integer;
        term->least.integer = MIN(term->least.integer, arg->integer);
        term->most.integer = MAX(term->most.integer, arg->integer);
    }
}

static void add_to_sum(struct region_sum *sum, const struct event *region, uint64_t ns)
{
    struct term *term = sum->terms;

    sum->sums.calls++;
    sum->sums.ns += ns;
    sum->sums.least_ns = MIN(sum->sums.least_ns, ns);
    sum->sums.most_ns = MAX(sum->sums.most_ns, ns);
    for (const struct arg *arg = region->args; arg < region->args + region->arg_count; arg++) {
        if (is_amount(arg))
            add_amount(term, arg);
        term += is_amount(arg) || is_key(arg);
    }
}

bool region_sums_add(struct trace *trace, const struct event *region, uint64_t ns)
{
    if (region->arg_count > ARGS_MAX || region->text_size > TEXT_MAX)
        return false;
    for (uint32_t i = 0; i < region->arg_count; i++)
        if (!suits_a_sum(region, &region->args[i]))
            return false;

    _Alignas(uint64_t) char key[KEY_MAX];
    uint64_t interval_start_ns = sums_interval_of(trace->style, region->start_ns);
    size_t key_size = make_key(key, region, interval_start_ns, NULL);
    struct region_sum *sum;

    HASH_FIND(hh, trace->region_sums, key, key_size, sum);
    if (sum && has_room(sum, region, ns)) {
        add_to_sum(sum, region, ns);
    } else {
        if (sum)
            write_and_free(trace, sum);
        begin_sum(trace, region, interval_start_ns, ns, key_size);
    }
    trace->events_in_text--; /* trace_count adds it, but it waits here */
    return true;
}

void region_sums_write(struct trace *trace, uint64_t before_ns)
{
    struct region_sum *sum, *following;

    if (!trace->region_sums || !sums_have_ended(trace, trace->first_region_sum_ns, before_ns))
        return;
    trace->first_region_sum_ns = INT64_MAX;
    HASH_ITER (hh, trace->region_sums, sum, following) {
        if (sums_have_ended(trace, sum->interval_start_ns, before_ns))
            write_and_free(trace, sum);
        else
            trace->first_region_sum_ns =
                MIN((int64_t)trace->first_region_sum_ns, (int64_t)sum->interval_start_ns);
    }
}
