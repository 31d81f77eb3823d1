#include "summary.h"

#include "dumps.h"
#include "lib/base/text.h"
#include "stalls.h"

#define FILES_SHOWN 5
#define TRACES_SHOWN 3
#define FEW_STACKS 20
#define STALLS_SHOWN 5

void print_warnings(const struct dft_message *reply)
{
    dft_message_foreach (warning, reply, "warning")
        say("warning: %s", warning);
}

static void print_traces(const json_t *summary)
{
    const json_t *traces = json_object_get(summary, "traces");
    uint64_t count = count_in(summary, "trace_count");

    fprintf(stderr, "  trace files  %s (%s)\n", COUNT(count),
            BYTES(count_in(summary, "trace_bytes")));
    for (size_t i = 0; i < TRACES_SHOWN && i < json_array_size(traces); i++) {
        AUTO_FREE char *path = printable(json_string_value(json_array_get(traces, i)) ?: "");

        fprintf(stderr, "    %s\n", path);
    }
    if (count > TRACES_SHOWN)
        fprintf(stderr, "    and %s more\n", COUNT(count - TRACES_SHOWN));
}

static void print_busiest(const json_t *files, bool with_mapped)
{
    if (json_array_size(files))
        fprintf(stderr, "  busiest files\n    %10s %10s%s %10s\n", "read", "written",
                with_mapped ? "     mapped" : "", "events");
    for (size_t i = 0; i < FILES_SHOWN && i < json_array_size(files); i++) {
        const json_t *file = json_array_get(files, i);
        AUTO_FREE char *path = printable(text_in(file, "path"));

        fprintf(stderr, "    %10s %10s", BYTES(count_in(file, "bytes_read")),
                BYTES(count_in(file, "bytes_written")));
        if (with_mapped)
            fprintf(stderr, " %10s", BYTES(count_in(file, "mapped_bytes")));
        fprintf(stderr, " %10s  %s\n", COUNT(count_in(file, "events")), path);
    }
}

static void print_mapped(const json_t *summary)
{
    if (count_in(summary, "mapped_calls") ||
        (count_in(summary, "mappings") && strstr(text_in(summary, "layers"), "mapped")))
        fprintf(stderr, "  mappings     %s fetched, for which threads waited %.3f s\n",
                BYTES(count_in(summary, "mapped_bytes")),
                (double)count_in(summary, "mapped_ns") / NS_PER_SECOND);
    else if (count_in(summary, "mappings"))
        fprintf(stderr, "  mappings     %s; what was read through them is not in these totals\n",
                COUNT(count_in(summary, "mappings")));
}

static void print_totals(const json_t *summary)
{
    uint64_t processes = count_in(summary, "process_count");
    uint64_t traces = count_in(summary, "trace_count");

    say("recording %lu ended after %.2f s", count_in(summary, "id"),
        json_number_value(json_object_get(summary, "seconds")));
    fprintf(stderr, "  processes    %s", COUNT(processes));
    if (traces && traces < processes && !json_is_true(json_object_get(summary, "is_summary")))
        fprintf(stderr, " (%s with a trace)", COUNT(traces));
    fputc('\n', stderr);
    fprintf(stderr, "  events       %s recorded, %s lost\n", COUNT(count_in(summary, "events")),
            COUNT(count_in(summary, "lost_events")));
    fprintf(stderr, "  bytes        %s read, %s written\n", BYTES(count_in(summary, "bytes_read")),
            BYTES(count_in(summary, "bytes_written")));
    if (count_in(summary, "bytes_of_known_source"))
        fprintf(stderr, "  storage      %s fetched, for reads of %s\n",
                BYTES(count_in(summary, "storage_bytes")),
                BYTES(count_in(summary, "bytes_of_known_source")));
    if (count_in(summary, "uncounted_reads"))
        fprintf(stderr, "  waited       %s of %s reads, where the kernel counts no bytes\n",
                COUNT(count_in(summary, "waited_reads")),
                COUNT(count_in(summary, "uncounted_reads")));
    print_mapped(summary);
    if (json_object_get(summary, "flight_recorder"))
        fprintf(stderr, "  dumps        %s; all other events were forgotten\n",
                COUNT(count_in(json_object_get(summary, "flight_recorder"), "dump_count")));
    print_traces(summary);
    print_busiest(json_object_get(summary, "files"), count_in(summary, "mapped_bytes"));
}

static void warn_of_count(const json_t *summary, const char *key, const char *what)
{
    if (count_in(summary, key))
        say("warning: %s: %s", what, COUNT(count_in(summary, key)));
}

static const char *explain_loss(const json_t *summary)
{
    if (json_array_size(json_object_get(summary, "problems")))
        return "events lost";
    if (json_is_true(json_object_get(summary, "output_was_full")))
        return "events lost (the traces mark where; the disk or the quota was full for a while)";
    if (json_is_true(json_object_get(summary, "output_fell_behind")))
        return "events lost (the traces mark where; the output folder was too slow, and --spool "
               "helps)";
    return "events lost (the traces mark where; a larger ring or narrower data dirs help)";
}

static void print_stall(const json_t *stall)
{
    AUTO_FREE char *object = object_in_words(stall);
    uint64_t pid = count_in(stall, "pid"), tid = count_in(stall, "tid");
    AUTO_FREE char *who = pid == tid || !tid ? format_string("%lu", pid)
                                             : format_string("thread %lu of %lu", tid, pid);

    if (json_object_get(stall, "stopped"))
        say("warning: %s is stopped, by a signal or a debugger", who);
    else
        say("warning: %s is still blocked in %s%s%s", who, call_in_words(stall),
            *object ? " on " : "", object);
}

static void print_unfinished(const json_t *summary)
{
    json_auto_t *stalls = stalls_in(summary);
    const json_t *stall;
    size_t i;

    json_array_foreach (stalls, i, stall)
        if (i < STALLS_SHOWN)
            print_stall(stall);
    if (json_array_size(stalls) > STALLS_SHOWN)
        say("warning: and so are %s more threads; see `dftracer-ctl stacks`",
            COUNT(json_array_size(stalls) - STALLS_SHOWN));
    if (count_in(summary, "unfinished_calls") >
        json_array_size(json_object_get(summary, "in_flight")))
        warn_of_count(summary, "unfinished_calls",
                      "calls whose end was never seen, so that their bytes are in no total");
}

/* Every job lacks a few, as its processes begin and end. */
static void print_missing_stacks(const json_t *summary)
{
    uint64_t missing = count_in(summary, "missing_stacks");
    uint64_t wanted = count_in(summary, "wanted_stacks");

    if (missing > FEW_STACKS && missing > wanted / 10)
        say("warning: %s of %s events lack their stack; if that is from load, raise --min-wait or "
            "lower --sample-rate",
            COUNT(missing), COUNT(wanted));
}

void print_caveats(const json_t *summary, bool after_command)
{
    const char *reason = text_in(summary, "reason");
    const json_t *item;
    size_t i;

    json_array_foreach (json_object_get(summary, "problems"), i, item)
        say("error: %s", json_string_value(item));
    json_array_foreach (json_object_get(summary, "unmatched_data_dirs"), i, item)
        say("warning: the data dir %s matched nothing; check its spelling, and for a container "
            "give "
            "the path inside it",
            json_string_value(item));
    print_automatic_dumps(summary);
    warn_of_count(summary, "lost_events", explain_loss(summary));
    warn_of_count(summary, "skipped_hooks",
                  "times that this node's kernel skipped a hook, which may each have hidden a call "
                  "or a process (`dftracerd check` says what helps)");
    warn_of_count(summary, "traces_left_out",
                  "processes with no trace, since they ended while the output was stalled or full");
    if (*text_in(summary, "uncovered"))
        say("warning: this kernel lacks the hooks for %s, which is not recorded",
            text_in(summary, "uncovered"));
    print_unfinished(summary);
    print_missing_stacks(summary);
    warn_of_count(summary, "unsupported_calls",
                  "32-bit syscalls are unsupported, and were not recorded");
    warn_of_count(summary, "unwrapped",
                  "times that MPI or HDF5 could not be wrapped, as in a static program (the "
                  "traces' `unwrapped` events say why, and the syscalls beneath are recorded)");
    warn_of_count(summary, "processes_left_out",
                  "processes left out, at the limit on recorded processes");
    warn_of_count(summary, "privileged_execs",
                  "processes not recorded while they ran a setuid or privileged program");
    if (json_is_true(json_object_get(summary, "users_shared_rings")))
        say("warning: the programs of several users were started in one set of rings, where one "
            "can cost another events; record each job by its own cgroup or pid");
    if (after_command && equals(reason, "command_ended"))
        warn_of_count(summary, "still_running",
                      "descendants that outlive the command, and are no longer recorded");
    if (starts_with(reason, "limits.") || equals(reason, "memory_max"))
        say("warning: the recording was ended early, by the service's %s", reason);
    if (after_command && equals(reason, "stopped"))
        say("warning: the recording was ended early, by `dftracer-ctl stop`");
    if (after_command && equals(reason, "shutdown"))
        say("warning: the recording was ended early, because the daemon was stopped");
}

bool print_summaries(const struct dft_message *reply, bool quiet, bool after_command)
{
    bool whole = true;

    dft_message_foreach (text, reply, "summary") {
        json_t *summary = json_loads(text, 0, NULL);

        if (!quiet)
            print_totals(summary);
        print_caveats(summary, after_command);
        whole &= summary && !json_array_size(json_object_get(summary, "problems"));
        json_decref(summary);
    }
    return whole;
}
