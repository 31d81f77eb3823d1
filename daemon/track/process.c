#include "process.h"

#include "daemon/kernel/hooks.h"
#include "daemon/kernel/programs.h"
#include "daemon/pfw/sums.h"

#include <sched.h>
#include <sys/wait.h>

#define CPUS_MAX 8192
#define GAP_QUIET_NS (200 * NS_PER_MS)

struct process *process_new(struct process_entry *entry, struct recording *recording)
{
    struct process *process = NEW(struct process);

    process->serial = entry->serial;
    process->entry = entry;
    process->recording = recording;
    app_name_note(entry->serial, entry->parent, NULL);
    return process;
}

static char *read_affinity(pid_t pid)
{
    cpu_set_t cpus[CPUS_MAX / CPU_SETSIZE];

    if (sched_getaffinity(pid, sizeof(cpus), cpus))
        return NULL;
    json_t *list = json_array();

    for (int cpu = 0; cpu < CPUS_MAX; cpu++)
        if (CPU_ISSET_S(cpu, sizeof(cpus), cpus))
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

static void copy_comm(const struct process *process, char comm[16])
{
    memcpy(comm, process->entry->comm, 15);
    comm[15] = '\0';
}

void process_identify(struct process *process, const struct identity *identity)
{
    app_name_note(process->serial, process->entry->parent, &identity->app);
    if (process->app_settled)
        return;
    process->app = identity->app;
    memcpy(process->job, identity->job, sizeof(process->job));
    replace(&process->cwd, copy_string(identity->cwd.text));
    replace(&process->command, copy_string(identity->command));
    if (process->recording->core_affinity) {
        char *affinity = read_affinity(process->entry->daemon_pid);

        if (affinity)
            replace(&process->affinity, affinity);
    }
}

const char *process_app(struct process *process)
{
    char comm[16];

    if (!process->app.text[0] || process->app.is_worker) {
        copy_comm(process, comm);
        struct app_name recalled =
            app_name_recall(process->serial, process->app.text[0] ? process->app.text : comm);

        memcpy(process->app.text, recalled.text, sizeof(recalled.text));
    }
    return process->app.text;
}

void process_settle_app(struct process *process)
{
    process->app_settled |= !process->app.is_shell;
}

static struct trace_subject subject_of(struct process *process)
{
    const struct process_entry *entry = process->entry;
    const char *app = process_app(process);

    return (struct trace_subject){
        .ppid = entry->ppid,
        .host_pid = entry->daemon_pid,
        .ns_pid = entry->ns_pid,
        .start_ns = entry->start_ns,
        .app = app,
        .command = process->command ?: app,
        .affinity = process->affinity,
        .rank = process->job[JOB_RANK],
        .job_id = process->job[JOB_ID],
    };
}

static struct trace *new_trace(struct process *process, struct output *output, bool exact)
{
    struct recording *recording = process->recording;

    return trace_new(&recording->style, &recording->ledger, output, exact, process->entry->pid,
                     process->cwd ?: PATH_CUT);
}

struct trace *process_trace(struct process *process)
{
    if (!process->trace)
        process->trace = new_trace(process, recording_hold_output(process->recording), false);
    return process->trace;
}

static void write_loss(struct process *process, uint32_t tid, uint64_t start_ns, uint64_t end_ns,
                       uint64_t count)
{
    struct trace *trace = process_trace(process);

    trace_write_notice(trace, "lost", tid, start_ns, end_ns, count);
    trace->lost += count;
    process->lost += count;
    INCREASE(process->recording->ledger.lost, count);
    /* The kernel cannot say which of the two files the events were meant for. */
    if (process->region_trace) {
        trace_write_notice(process->region_trace, "lost", tid, start_ns, end_ns, count);
        process->region_trace->lost += count;
    }
}

static void mark_own_gap(struct process *process)
{
    if (process->gap.count)
        write_loss(process, process->entry->pid, process->gap.start_ns, process->gap.end_ns,
                   process->gap.count);
    process->gap.count = 0;
}

void process_drop_events(struct process *process, uint64_t count, uint64_t start_ns,
                         uint64_t end_ns)
{
    if (!process->gap.count)
        process->gap.start_ns = start_ns;
    process->gap.count += count;
    process->gap.end_ns = end_ns;
}

void process_drop_event(struct process *process, uint64_t start_ns, uint64_t end_ns)
{
    process_drop_events(process, 1, start_ns, end_ns);
}

void process_mark_gap(struct process *process, const struct gap_record *record)
{
    /* Less what a finalize has marked meanwhile. */
    uint64_t unmarked = LOAD(process->entry->lost) - process->kernel_lost_marked;
    uint64_t count = record->count < unmarked ? record->count : unmarked;

    process->kernel_lost_marked += count;
    if (count == unmarked)
        STORE(process->entry->loss_start_ns, 0);
    if (count && trace_is_backed_up(process_trace(process)))
        process_drop_events(process, count, record->start_ns, record->end_ns);
    else if (count)
        write_loss(process, record->tid, record->start_ns, record->end_ns, count);
}

/* Takes over what the kernel has counted and no gap record has brought. */
static void adopt_kernel_loss(struct process *process, uint64_t end_ns)
{
    uint64_t start_ns = __atomic_exchange_n(&process->entry->loss_start_ns, 0, __ATOMIC_ACQ_REL);
    uint64_t count = LOAD(process->entry->lost) - process->kernel_lost_marked;

    process->kernel_lost_marked += count;
    if (count)
        process_drop_events(process, count, start_ns && start_ns < end_ns ? start_ns : end_ns,
                            end_ns);
}

void process_mark_quiet_gap(struct process *process, uint64_t time_ns)
{
    uint64_t lost = LOAD(process->entry->lost);

    if (lost != process->kernel_lost_seen) {
        process->kernel_lost_seen = lost;
        process->kernel_lost_seen_ns = time_ns;
    } else if (lost != process->kernel_lost_marked &&
               time_ns - process->kernel_lost_seen_ns > GAP_QUIET_NS) {
        adopt_kernel_loss(process, process->kernel_lost_seen_ns);
    }
    if (process->gap.count && !trace_is_backed_up(process_trace(process)))
        mark_own_gap(process);
}

bool process_admits(struct process *process, struct trace *trace, uint64_t start_ns,
                    uint64_t end_ns)
{
    if (trace_is_backed_up(trace)) {
        process_drop_event(process, start_ns, end_ns);
        return false;
    }
    if (process->gap.count)
        mark_own_gap(process);
    return true;
}

void process_count(struct process *process, struct trace *trace, struct named_file *file,
                   const struct activity *activity)
{
    trace_count(trace, file, activity);
    activity_add(&process->activity, activity);
}

static void flush_trace(struct process *process, struct trace *trace, uint64_t older_than_ns)
{
    if (!trace || !(trace_is_full(trace) ||
                    (trace->wanted && trace->size && trace->oldest_ns < older_than_ns)))
        return;
    struct trace_subject subject = subject_of(process);

    process->app_settled = true;
    trace_flush(trace, &subject);
    if (trace_forget_names(trace))
        memset(process->file_cache, 0, sizeof(process->file_cache));
}

void process_flush(struct process *process, uint64_t older_than_ns)
{
    flush_trace(process, process->trace, older_than_ns);
    flush_trace(process, process->region_trace, older_than_ns);
}

void process_write_sums(struct process *process, uint64_t before_ns)
{
    if (process->trace)
        sums_write(process->trace, before_ns);
}

static void close_trace(struct process *process, struct trace **trace, uint64_t end_ns)
{
    if (!*trace)
        return;
    struct trace_subject subject = subject_of(process);

    sums_write(*trace, UINT64_MAX);
    if ((*trace)->wanted) {
        (*trace)->skipped_hooks = hooks_skipped() - process->recording->skipped_before;
        (*trace)->left_out = LOAD(kernel_recording(process->recording->serial)->refused);
    }
    trace_close(*trace, &subject, end_ns);
    *trace = NULL;
    memset(process->file_cache, 0, sizeof(process->file_cache));
}

/* Marks what no gap record has: losses at the very end, and calls that were not decoded. */
static void settle_accounts(struct process *process, uint64_t end_ns)
{
    struct process_entry *entry = process->entry;
    uint64_t unsupported = LOAD(entry->unsupported) - process->unsupported_marked;

    adopt_kernel_loss(process, end_ns);
    mark_own_gap(process);
    if (unsupported)
        trace_write_notice(process_trace(process), "unsupported", entry->pid, end_ns, end_ns,
                           unsupported);
    process->unsupported_marked += unsupported;
    INCREASE(process->recording->ledger.unsupported, unsupported);
}

/* A process that was left out has no file to say so, and its parent may have none either. */
static void mark_left_out(struct process *process)
{
    struct recording *recording = process->recording;
    uint64_t left_out = LOAD(kernel_recording(recording->serial)->refused);

    if (left_out > LOAD(recording->left_out_marked) && LOAD(process->entry->fate) != FATE_REFUSED) {
        STORE(recording->left_out_marked, left_out);
        process_trace(process)->wanted = true;
    }
}

static void close_traces(struct process *process, uint64_t end_ns)
{
    close_trace(process, &process->trace, end_ns);
    close_trace(process, &process->region_trace, end_ns);
    replace(&process->log, NULL);
}

void process_finalize(struct process *process)
{
    uint64_t end_ns = now_ns();

    settle_accounts(process, end_ns);
    close_traces(process, end_ns);
}

static void write_exit(struct process *process, uint64_t end_ns)
{
    struct trace *trace = process->trace;
    int code = process->entry->exit_code;
    char *out = PUT(trace_begin(trace, 0), "exit\",\"cat\":\"POSIX");

    out = trace_begin_args(trace, out, process->entry->pid);
    out = WIFSIGNALED(code) ? put_number_arg(out, "signal", WTERMSIG(code))
                            : put_number_arg(out, "status", WEXITSTATUS(code));
    trace_end(trace, out, end_ns, end_ns);
    process_count(process, trace, NULL, &(struct activity){.events = 1});
}

void process_end(struct process *process)
{
    struct process_entry *entry = process->entry;
    struct ledger *ledger = &process->recording->ledger;
    uint32_t fate = LOAD(entry->fate);
    uint64_t end_ns = fate && entry->end_ns ? entry->end_ns : now_ns();

    settle_accounts(process, end_ns);
    if (process->ending && fate == FATE_EXITED && process->trace && process->did_io)
        write_exit(process, end_ns);
    mark_left_out(process);
    close_traces(process, end_ns);
    INCREASE(ledger->processes, fate != FATE_REFUSED);
    INCREASE(ledger->left_at_privileged_exec, fate == FATE_GAINED_PRIVILEGE);
    for (int i = 0; i < FAILED_OPENS; i++)
        free(process->failed_opens[i].path);
    free(process->command);
    free(process->cwd);
    free(process->affinity);
    free(process);
}

void process_redirect(struct process *process, struct output *output, const char *log, bool exact,
                      bool regions_only)
{
    struct trace **trace = regions_only ? &process->region_trace : &process->trace;

    if (equals(process->log, log)) {
        output_drop(output);
        return;
    }
    replace(&process->log, copy_string(log));
    if (*trace && !(*trace)->file && !(*trace)->exact_name) {
        /* Nothing has reached the disk yet, so it can all move. */
        output_drop((*trace)->output);
        (*trace)->output = output;
        (*trace)->exact_name = exact;
        return;
    }
    close_trace(process, trace, now_ns());
    *trace = new_trace(process, output, exact);
}
