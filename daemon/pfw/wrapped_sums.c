#include "wrapped_sums.h"

#include "line.h"
#include "region_sums.h"
#include "sums.h"

#define ARGS_MAX 32

static bool is_plain(const char *name)
{
    size_t length = strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_");

    return !name[length] && length < 64;
}

void wrapped_sums_write(struct trace *trace, const struct event *sum, const struct event_view *view)
{
    const struct trace_style *style = trace->style;
    char *out = line_begin_counter(trace, 0, is_plain(sum->name) ? sum->name : "unknown",
                                   is_plain(sum->category) ? sum->category : "unknown", SUM_TID);

    if (style->tids)
        out = put_number_arg(out, "thread", view->tid);
    out = put_number_arg(out, "span",
                         trace_time(style, sum->end_ns) - trace_time(style, sum->start_ns));
    for (uint32_t i = 0; i < sum->arg_count; i++)
        out = encode_arg(out, &sum->args[i]);
    out = put_number_arg(out, "dft_cnt", sum->sums->calls);
    line_end_counter(trace, sums_put_durations(out, trace, sum->name, sum->sums), sum->start_ns);
}

bool wrapped_sums_add(struct trace *trace, const struct event *call, const struct event_view *view,
                      uint64_t ns)
{
    char digits[HASH_DIGITS + 1] = "";
    struct arg args[1 + ARGS_MAX] = {TEXT_ARG("fhash", digits)};
    struct event with_file = *call;

    if (view->flags || call->arg_count > ARGS_MAX)
        return false;
    if (view->file) {
        memcpy(digits, view->file->digits, HASH_DIGITS);
        memcpy(args + 1, call->args, call->arg_count * sizeof(*args));
        with_file.args = args;
        with_file.arg_count++;
        with_file.text_size += sizeof(digits);
    }
    return region_sums_add(trace, &with_file, ns);
}
