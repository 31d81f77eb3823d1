#include "dumps.h"

#include "lib/base/failure.h"
#include "lib/base/text.h"

static double seconds_in(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

static bool describe_dump(const json_t *dump, const char *place, bool quiet)
{
    AUTO_FREE char *name = format_string("dump %lu of recording %lu%s", count_in(dump, "number"),
                                         count_in(dump, "id"), place);
    bool was_asked_for = equals(text_in(dump, "reason"), "request");
    uint64_t files = count_in(dump, "trace_count");

    if (*text_in(dump, "problem"))
        say("error: %s is not complete: %s", name, text_in(dump, "problem"));
    else if (!files)
        say("warning: %s has no file, since nothing was recorded in its %.1f s%s%s", name,
            seconds_in(dump, "seconds"), was_asked_for ? "" : "; ",
            was_asked_for ? "" : text_in(dump, "cause"));
    else if (!quiet)
        say("%s has %.1f s: %s events, %s of them in flight, in %s file%s%s%s", name,
            seconds_in(dump, "seconds"), COUNT(count_in(dump, "events")),
            COUNT(count_in(dump, "unfinished_events")), COUNT(files), files == 1 ? "" : "s",
            was_asked_for ? "" : "; ", was_asked_for ? "" : text_in(dump, "cause"));
    if (json_is_true(json_object_get(dump, "short_of_memory")))
        say("warning: for %s, memory held only the last %.2f s of the %g s that were asked for; "
            "raise --keep-memory, or record less",
            name, seconds_in(dump, "seconds"), seconds_in(dump, "keep_last_seconds"));
    if (count_in(dump, "lost_events"))
        say("warning: %s lacks %s events that were lost; the traces mark where", name,
            COUNT(count_in(dump, "lost_events")));
    return !*text_in(dump, "problem");
}

static bool print_dump(const json_t *dump, const char *place, bool quiet)
{
    const json_t *traces = json_object_get(dump, "traces"), *trace;
    size_t i;

    json_array_foreach (traces, i, trace) {
        AUTO_FREE char *path = printable(json_string_value(trace) ?: "");

        puts(path);
    }
    fflush(stdout);
    bool is_whole = describe_dump(dump, place, quiet);

    if (is_whole && json_array_size(traces) < count_in(dump, "trace_count"))
        say("warning: only the first %s files are listed", COUNT(json_array_size(traces)));
    return is_whole;
}

json_t *dumps_in_reply(const struct dft_message *reply)
{
    json_t *dumps = json_array();

    dft_message_foreach (text, reply, "dump")
        json_array_append_new(dumps, json_loads(text, 0, NULL));
    return dumps;
}

bool print_dumps(const json_t *dumps, const char *place, bool quiet)
{
    bool are_whole = true;
    const json_t *dump;
    size_t i;

    json_array_foreach (dumps, i, dump)
        are_whole &= print_dump(dump, place, quiet);
    return are_whole;
}

void print_automatic_dumps(const json_t *recording)
{
    const json_t *flight = json_object_get(recording, "flight_recorder"), *dump;
    bool has_files = false;
    size_t i;

    json_array_foreach (json_object_get(flight, "dumps"), i, dump) {
        if (equals(text_in(dump, "reason"), "request"))
            continue;
        describe_dump(dump, "", false);
        has_files |= count_in(dump, "trace_count") > 0;
    }
    if (has_files)
        say("the dumps of recording %lu are in %s-*", count_in(recording, "id"),
            text_in(recording, "output"));
    if (count_in(flight, "skipped_triggers"))
        say("warning: triggers of recording %lu that got no dump, by --dump-pause or --max-dumps: "
            "at least %s",
            count_in(recording, "id"), COUNT(count_in(flight, "skipped_triggers")));
}
