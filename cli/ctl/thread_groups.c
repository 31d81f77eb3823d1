#include "thread_groups.h"

#include "figures.h"
#include "lib/base/text.h"
#include "lib/client/stalls.h"

#include <sys/param.h>

#define LINES_SHOWN 8 /* of a group's members */
#define TIDS_SHOWN 6

static bool is_set(const json_t *thread, const char *key)
{
    return json_is_true(json_object_get(thread, key));
}

static bool is_main(const json_t *thread)
{
    return count_in(thread, "pid") == count_in(thread, "tid");
}

static char *doing_in_words(const json_t *thread)
{
    const char *state = text_in(thread, "state");

    if (is_set(thread, "stopped"))
        return copy_string("stopped by a signal or a debugger");
    if (equals(state, "sleeping"))
        return format_string("sleeping in %s%s", call_in_words(thread),
                             is_set(thread, "uninterruptible") ? " (state D)" : "");
    if (count_in(thread, "signal"))
        return format_string("killed by signal %lu, and not yet reaped",
                             count_in(thread, "signal"));
    if (count_in(thread, "status"))
        return format_string("ended with status %lu, and not yet reaped",
                             count_in(thread, "status"));
    return copy_string(equals(state, "runnable") ? "waiting for a CPU" : state);
}

/* What is most likely to explain a hang comes first, and idle helpers last. */
static int interest_of(const json_t *thread)
{
    if (count_in(thread, "holder_pid") || count_in(thread, "signal") || is_set(thread, "stopped") ||
        is_set(thread, "uninterruptible") || equals(text_in(thread, "call"), "fault"))
        return 4;
    if (*text_in(thread, "file") || !equals(text_in(thread, "state"), "sleeping"))
        return 3;
    if (!is_main(thread))
        return 0;
    return starts_with(text_in(thread, "call"), "wait") ? 1 : 2;
}

static json_t *list_at(json_t *lists, const char *key)
{
    if (!json_object_get(lists, key))
        json_object_set_new(lists, key, json_array());
    return json_object_get(lists, key);
}

static json_t *group(const json_t *threads)
{
    json_auto_t *alike = json_object();
    json_t *groups = json_array(), *thread, *members;
    const char *key;
    size_t i;

    json_array_foreach (threads, i, thread) {
        AUTO_FREE char *doing = doing_in_words(thread);
        AUTO_FREE char *both = format_string("%s;%s", doing, text_in(thread, "stack"));

        json_array_append(list_at(alike, both), thread);
    }
    json_object_foreach (alike, key, members) {
        double longest = 0;
        int interest = 0;

        json_array_foreach (members, i, thread) {
            interest = MAX(interest, interest_of(thread));
            longest = MAX(longest, real_in(thread, "blocked_s"));
        }
        json_array_append_new(groups, json_pack("{sO si sf}", "members", members, "interest",
                                                interest, "longest", longest));
    }
    sort_by(groups, "interest", "longest");
    return groups;
}

static void print_visibly(FILE *out, const char *before, const char *text)
{
    AUTO_FREE char *visible = printable(text);

    if (*text)
        fprintf(out, "%s%s", before, visible);
}

static void print_heading(FILE *out, const json_t *members, double longest)
{
    AUTO_FREE char *doing = doing_in_words(json_array_get(members, 0));
    size_t count = json_array_size(members), i;
    double shortest = longest;
    const json_t *thread;

    json_array_foreach (members, i, thread)
        shortest = MIN(shortest, real_in(thread, "blocked_s"));
    fprintf(out, "%s thread%s", COUNT(count), count == 1 ? "" : "s");
    print_visibly(out, " ", doing);
    if (longest > 0 && shortest < 0.9 * longest)
        fprintf(out, " for %s to %s", TIME(shortest), TIME(longest));
    else if (longest > 0)
        fprintf(out, " for %s", TIME(longest));
    fputc('\n', out);
}

/* Threads of one process that wait for the same. */
static void print_line(FILE *out, const json_t *threads)
{
    const json_t *first = json_array_get(threads, 0), *thread;
    const char *app = *text_in(first, "app") ? text_in(first, "app") : text_in(first, "name");
    AUTO_FREE char *object = object_in_words(first);
    AUTO_FREE char *regions = regions_in_words(first);
    size_t count = json_array_size(threads), i;

    fprintf(out, "  process %lu", count_in(first, "pid"));
    print_visibly(out, " ", app);
    print_visibly(out, ", rank ", text_in(first, "rank"));
    print_visibly(out, " on ", text_in(first, "host"));
    fputs(count > 1 ? ", threads" : is_main(first) ? ", main thread" : ", thread", out);
    json_array_foreach (threads, i, thread) {
        if (i < TIDS_SHOWN && (count > 1 || !is_main(first)))
            fprintf(out, " %lu", count_in(thread, "tid"));
        if (count == 1 && !is_main(first))
            print_visibly(out, " ", text_in(thread, "name"));
    }
    if (count > TIDS_SHOWN)
        fprintf(out, " and %s more", COUNT(count - TIDS_SHOWN));
    print_visibly(out, ", in ", regions);
    print_visibly(out, ": ", object);
    json_array_foreach (threads, i, thread)
        if (count_in(thread, "gil_holder") == count_in(thread, "tid"))
            fprintf(out, "; thread %lu holds the GIL", count_in(thread, "tid"));
    fputc('\n', out);
}

static void print_members(FILE *out, const json_t *members)
{
    json_auto_t *lines = json_object();
    size_t shown = 0, left = json_array_size(members), i;
    json_t *thread, *threads;
    const char *key;

    json_array_foreach (members, i, thread) {
        AUTO_FREE char *object = object_in_words(thread);
        AUTO_FREE char *regions = regions_in_words(thread);
        AUTO_FREE char *line = format_string("%lu %s %s %s", count_in(thread, "pid"),
                                             text_in(thread, "host"), object, regions);

        json_array_append(list_at(lines, line), thread);
    }
    json_object_foreach (lines, key, threads) {
        if (shown++ == LINES_SHOWN)
            break;
        print_line(out, threads);
        left -= json_array_size(threads);
    }
    if (left)
        fprintf(out, "  and %s more; see --json\n", COUNT(left));
}

/* The innermost frame first. */
static void print_stack(FILE *out, const json_t *thread)
{
    AUTO_FREE char *stack = printable(text_in(thread, "stack"));

    for (char *mark; (mark = strrchr(stack, ';')); *mark = '\0')
        fprintf(out, "      %s\n", mark + 1);
    if (*stack)
        fprintf(out, "      %s\n", stack);
    if (is_set(thread, "stack_cut"))
        fputs("      (some frames are missing)\n", out);
    else if (!*stack && !equals(text_in(thread, "state"), "ended"))
        fputs("      (no stack could be read)\n", out);
}

void print_thread_groups(FILE *out, const json_t *threads)
{
    json_auto_t *groups = group(threads);
    const json_t *each;
    size_t i;

    json_array_foreach (groups, i, each) {
        const json_t *members = json_object_get(each, "members");

        if (i)
            fputc('\n', out);
        print_heading(out, members, real_in(each, "longest"));
        print_members(out, members);
        print_stack(out, json_array_get(members, 0));
    }
    if (!json_array_size(groups))
        say("the job has no process here that you may look at");
}
