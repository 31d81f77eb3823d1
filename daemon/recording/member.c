#include "member.h"

#include "daemon/kernel/hooks.h"
#include "daemon/pfw/encoder.h"
#include "daemon/pfw/keeper.h"
#include "daemon/pfw/region_sums.h"
#include "daemon/pfw/sums.h"
#include "daemon/summary/summary.h"
#include "incidents.h"
#include "lib/base/cpus.h"

#include <sys/param.h>

#define REEL_PATIENCE_NS (1500 * NS_PER_MS) /* nobody waits, and each segment repeats its names */

void member_new(struct process *process, int place, struct recording *recording)
{
    const struct process_entry *entry = process->entry;
    struct member *member = process->members[place] = NEW(struct member);
    uint64_t lost = LOAD(entry->lost);

    member->process = process;
    member->recording = recording;
    member->place = place;
    member->entry = &entry->places[place];
    member->view = entry->views[member->entry->view % VIEWS];
    member->lost_elsewhere = lost - (int32_t)(lost - LOAD(member->entry->lost_before));
    if (member->entry->joined_ns != entry->start_ns)
        member->unsupported_marked = LOAD(entry->unsupported);
    process->audience |= 1 << place;
}

static char *read_affinity(pid_t pid)
{
    struct cpus cpus;

    if (!cpus_read(pid, &cpus))
        return NULL;
    json_t *list = json_array();

    for (int cpu = 0; cpu < CPUS_MAX; cpu++)
        if (cpus_have(&cpus, cpu))
            json_array_append_new(list, json_integer(cpu));
    char *text = json_dumps(list, JSON_COMPACT);

    json_decref(list);
    return text;
}

static void replace(char **place, char *text)
{
    free(*place);
    *place = text;
}

static void copy_comm(const struct member *member, char comm[16])
{
    memcpy(comm, member->process->entry->comm, 15);
    comm[15] = '\0';
}

void member_identify(struct member *member, const struct identity *identity)
{
    if (member->app_settled)
        return;
    member->app = identity->app;
    memcpy(member->job, identity->job, sizeof(member->job));
    replace(&member->cwd, copy_string(identity->cwd.text));
    replace(&member->command, copy_string(identity->command));
    if (member->recording->core_affinity) {
        char *affinity = read_affinity(member->process->entry->daemon_pid);

        if (affinity)
            replace(&member->affinity, affinity);
    }
}

void member_learn_rank(struct member *member, const char *rank)
{
    if (*member->job[JOB_RANK])
        return;
    snprintf(member->job[JOB_RANK], JOB_VALUE_MAX, "%s", rank);
    member->app_settled = true;
    for (int i = 0; i < 2; i++) {
        struct trace *trace = i ? member->region_trace : member->trace;

        if (trace && trace->file) /* or else its header will have it */
            trace_write_rank(trace, rank);
    }
}

const char *member_app(struct member *member)
{
    char comm[16];

    if (!member->app.text[0] || member->app.is_worker) {
        copy_comm(member, comm);
        struct app_name recalled =
            app_name_recall(member->process->serial, member->app.text[0] ? member->app.text : comm);

        memcpy(member->app.text, recalled.text, sizeof(recalled.text));
    }
    return member->app.text;
}

struct trace_subject member_subject(struct member *member)
{
    const struct process_entry *entry = member->process->entry;
    const char *app = member_app(member);

    return (struct trace_subject){
        .ppid = member->view.ppid,
        .host_pid = entry->daemon_pid,
        .ns_pid = entry->ns_pid,
        .start_ns = member->entry->joined_ns,
        .app = app,
        .command = member->command ?: app,
        .affinity = member->affinity,
        .rank = member->job[JOB_RANK],
        .job_id = member->job[JOB_ID],
    };
}

static struct trace *new_trace(struct member *member, struct output *output, bool exact)
{
    struct recording *recording = member->recording;
    const char *cwd = member->cwd ?: PATH_CUT;
    struct trace *trace =
        trace_new(&recording->style, &recording->ledger, output, exact, member->view.pid, cwd);

    if (recording->keeper)
        trace->reel = reel_new(recording->keeper, cwd);
    return trace;
}

struct trace *member_trace(struct member *member)
{
    if (!member->trace)
        member->trace = new_trace(member, recording_hold_output(member->recording), false);
    return member->trace;
}

static void write_loss(struct member *member, uint32_t tid, uint64_t start_ns, uint64_t end_ns,
                       uint64_t count)
{
    member->lost += count;
    INCREASE(member->recording->ledger.lost, count);
    if (member->recording->summary) {
        summary_add_loss(member->recording->summary, start_ns, end_ns, count);
        return;
    }
    struct trace *trace = member_trace(member);

    encode_notice(trace, "lost", tid, start_ns, end_ns, count);
    trace->lost += count;
    /* The kernel cannot say which of the two files the events were meant for. */
    if (member->region_trace) {
        encode_notice(member->region_trace, "lost", tid, start_ns, end_ns, count);
        member->region_trace->lost += count;
    }
}

static bool is_backed_up(struct member *member)
{
    return !member->recording->summary && trace_is_backed_up(member_trace(member));
}

static void mark_own_gap(struct member *member)
{
    if (member->gap.count)
        write_loss(member, member->view.pid, member->gap.start_ns, member->gap.end_ns,
                   member->gap.count);
    member->gap.count = 0;
}

void member_drop_events(struct member *member, uint64_t count, uint64_t start_ns, uint64_t end_ns)
{
    if (!member->gap.count)
        member->gap.start_ns = start_ns;
    member->gap.count += count;
    member->gap.end_ns = end_ns;
}

uint64_t member_untaken_loss(struct member *member)
{
    uint64_t lost = LOAD(member->process->entry->lost); /* first: the kernel raises it last */

    member->lost_elsewhere += (uint32_t)(LOAD(member->entry->lost_before) - member->lost_elsewhere);
    return lost - MIN(lost, member->lost_elsewhere + member->lost_taken);
}

void member_note_loss(struct member *member, const struct loss *loss, const uint32_t *tids)
{
    uint64_t count = member_untaken_loss(member);
    uint64_t start_ns = MAX(loss->start_ns, member->entry->joined_ns);

    count = tids ? MIN(count, loss->count) : count;
    if (!count || (tids && loss->end_ns < start_ns))
        return;
    member->lost_taken += count;
    if (tids && !is_backed_up(member))
        write_loss(member, tids[member->entry->view % VIEWS], start_ns, loss->end_ns, count);
    else
        member_drop_events(member, count, start_ns, MAX(start_ns, loss->end_ns));
}

void member_mark_gap(struct member *member)
{
    if (member->gap.count && !is_backed_up(member))
        mark_own_gap(member);
}

bool members_await_layouts(const struct process *process, uint64_t until_ns)
{
    foreach_place (place, process->audience) {
        const struct member *member = process->members[place];

        if (striping_is_awaited(&member->striping, member->recording, until_ns))
            return true;
    }
    return false;
}

static void write_sums(struct trace *trace, uint64_t before_ns)
{
    if (!trace)
        return;
    sums_write(trace, before_ns);
    region_sums_write(trace, before_ns);
}

static void flush_trace(struct member *member, struct trace *trace, uint64_t older_than_ns)
{
    if (!trace || !(trace_is_full(trace) ||
                    (trace->wanted && trace->size &&
                     trace->oldest_ns + (trace->reel ? REEL_PATIENCE_NS : 0) < older_than_ns)))
        return;
    struct trace_subject subject = member_subject(member);

    member->app_settled = true;
    if (trace->reel) /* a sum must be in the segment that names its file */
        write_sums(trace, UINT64_MAX);
    trace_flush(trace, &subject);
    if (trace_forget_names(trace))
        memset(member->file_cache, 0, sizeof(member->file_cache));
}

__attribute__((noinline)) void member_flush(struct member *member, uint64_t older_than_ns)
{
    if (older_than_ns)
        striping_write(&member->striping, member->trace, false);
    flush_trace(member, member->trace, older_than_ns);
    flush_trace(member, member->region_trace, older_than_ns);
}

void member_write_sums(struct member *member, uint64_t before_ns)
{
    write_sums(member->trace, before_ns);
    write_sums(member->region_trace, before_ns);
}

size_t member_weigh(struct member *member)
{
    size_t size = sizeof(*member) + member->contribution_size, text = 0;

    for (int i = 0; i < 2; i++) {
        const struct trace *trace = i ? member->region_trace : member->trace;

        if (trace) {
            size_t sums = sums_size(trace) + trace->region_sums_size;

            text += trace->size + sums;
            size += sizeof(*trace) + trace->capacity + sums + trace->names_size +
                    trace->pending_capacity * sizeof(struct pending_file) +
                    HASH_COUNT(trace->stacks) * sizeof(struct named_stack) + trace->end_size;
        }
    }
    if (size != member->counted_size)
        INCREASE(member->recording->members_size, size - member->counted_size);
    member->counted_size = size;
    return text;
}

void member_note_omissions(struct member *member, struct trace *trace)
{
    trace->skipped_hooks = hooks_skipped() - member->recording->skipped_before;
    trace->left_out = LOAD(kernel_recording(member->recording->serial)->refused);
}

static void close_trace(struct member *member, struct trace **trace, uint64_t end_ns)
{
    if (!*trace)
        return;
    struct trace_subject subject = member_subject(member);

    write_sums(*trace, UINT64_MAX);
    if (trace == &member->trace)
        striping_write(&member->striping, member->trace, true);
    if ((*trace)->wanted)
        member_note_omissions(member, *trace);
    trace_close(*trace, &subject, end_ns);
    *trace = NULL;
    memset(member->file_cache, 0, sizeof(member->file_cache));
}

/* Marks the last losses, and calls that were not decoded. */
static void settle_accounts(struct member *member, uint64_t end_ns)
{
    uint32_t unsupported = LOAD(member->process->entry->unsupported) - member->unsupported_marked;

    mark_own_gap(member);
    if (!unsupported || LOAD(member->process->entry->paused.at[member->place]))
        return;
    if (!member->recording->summary)
        encode_notice(member_trace(member), "unsupported", member->view.pid, end_ns, end_ns,
                      unsupported);
    member->unsupported_marked += unsupported;
    INCREASE(member->recording->ledger.unsupported, unsupported);
}

/* A process that was left out has no file to say so, and its parent may have none either. */
static void mark_left_out(struct member *member)
{
    struct recording *recording = member->recording;
    uint64_t left_out = LOAD(kernel_recording(recording->serial)->refused);

    if (left_out > LOAD(recording->left_out_marked) && LOAD(member->entry->was_admitted)) {
        STORE(recording->left_out_marked, left_out);
        member_trace(member)->wanted = true;
    }
}

static void close_traces(struct member *member, uint64_t end_ns)
{
    close_trace(member, &member->trace, end_ns);
    close_trace(member, &member->region_trace, end_ns);
    replace(&member->log, NULL);
}

void member_finalize(struct member *member)
{
    uint64_t end_ns = now_ns();

    settle_accounts(member, end_ns);
    close_traces(member, end_ns);
}

void member_end(struct member *member)
{
    struct process *process = member->process;
    uint64_t end_ns = process_end_ns(process);

    settle_accounts(member, end_ns);
    if (!member->recording->summary)
        mark_left_out(member);
    close_traces(member, end_ns);
    if (member->recording->triggers)
        incidents_note_end(&(struct witness){member->recording, process->entry, member->place},
                           member_app(member));
    INCREASE(member->recording->ledger.processes, LOAD(member->entry->was_admitted));
    INCREASE(member->recording->members_size, -member->counted_size);
    process->audience &= ~(1 << member->place);
    process->members[member->place] = NULL;
    free(member->command);
    free(member->cwd);
    free(member->affinity);
    free(member);
}

void member_redirect(struct member *member, struct output *output, const char *log, bool exact,
                     bool regions_only)
{
    struct trace **trace = regions_only ? &member->region_trace : &member->trace;

    if (equals(member->log, log)) {
        output_drop(output);
        return;
    }
    replace(&member->log, copy_string(log));
    if (*trace && !(*trace)->file && !(*trace)->exact_name) {
        /* Nothing has reached the disk yet, so it can all move. */
        output_drop((*trace)->output);
        (*trace)->output = output;
        (*trace)->exact_name = exact;
        return;
    }
    close_trace(member, trace, now_ns());
    *trace = new_trace(member, output, exact);
}
