#include "report.h"

#include "blocked.h"
#include "daemon/kernel/hooks.h"
#include "daemon/kernel/programs.h"
#include "daemon/layers/async.h"
#include "daemon/meters/meters.h"
#include "daemon/recording/summarising.h"
#include "daemon/shards/shares.h"
#include "daemon/summary/summary.h"
#include "flight.h"
#include "survey.h"
#include "thread_regions.h"

#include <sys/param.h>
#include <sys/stat.h>

static double seconds_since(uint64_t ns)
{
    return (double)(now_ns() - ns) / NS_PER_SECOND;
}

static char *into_text(json_t *json)
{
    char *text = must(json_dumps(json, JSON_COMPACT | JSON_REAL_PRECISION(9)));

    json_decref(json);
    return text;
}

static json_t *describe(struct session *session, bool live)
{
    struct recording *recording = session->recording;
    json_t *json = json_pack("{sI sI so so sf so}", "id", (json_int_t)session->id, "uid",
                             (json_int_t)session->uid, "target", json_name(session->target),
                             "output", json_name(session->output), "seconds",
                             seconds_since(recording->start_ns), "unmatched_data_dirs",
                             session->io ? filter_unmatched(&recording->filter) : json_array());

    json_object_set_new(json, "layers", json_string(recording->style.layers));
    json_object_set_new(json, "uncovered", json_string(recording->style.uncovered));
    json_object_set_new(json, "skipped_hooks",
                        json_integer(hooks_skipped() - recording->skipped_before));
    set_count(json, "processes_left_out", LOAD(session_entry(session)->refused));
    set_count(json, "privileged_execs", LOAD(session_entry(session)->privileged_execs));
    if (session->of_site)
        set_count(json, "site_job_uid", session_entry(session)->owner_uid);
    if (session->spool)
        json_object_set_new(json, "spool", json_name(session->spool));
    flight_describe(session, json);
    ledger_to_json(&recording->ledger, json, live);
    if (recording->summary) {
        json_object_set_new(json, "is_summary", json_true());
        json_object_set_new(json, "files", summary_list_files(recording->summary));
    }
    return json;
}

char *report_summary(struct session *session, const char *reason, unsigned still_running,
                     json_t *stalls)
{
    json_t *json = describe(session, false);

    json_object_set_new(json, "reason", json_string(reason));
    set_count(json, "still_running", still_running);
    json_object_set_new(json, "users_shared_rings",
                        json_boolean(session->privileged && session->has_mixed_users));
    json_object_update(json, stalls);
    json_decref(stalls);
    return into_text(json);
}

struct census {
    json_t *processes;
    uint64_t unmarked_loss;
};

static void count_member(struct member *member, void *argument)
{
    const struct process *process = member->process;
    struct census *census = argument;

    member_flush(member, UINT64_MAX); /* brings the ledger up to now */
    summarise_until_now(member);
    uint64_t unmarked = member_untaken_loss(member) + member->gap.count;

    census->unmarked_loss += unmarked;
    if (LOAD(process->entry->paused.at[member->place]))
        return;
    json_t *json =
        json_pack("{sI ss}", "pid", (json_int_t)member->view.pid, "app", member_app(member));
    AUTO_CLOSE int proc = proc_open(process->entry->daemon_pid);
    struct stat owner;

    if (proc >= 0 && !fstat(proc, &owner))
        set_count(json, "uid", owner.st_uid);
    set_count(json, "lost_events", member->lost + unmarked);
    set_count(json, "queue_depth", async_queue_depth(process, 1 << member->place));
    json_object_set_new(json, "threads_in_regions", thread_regions_of_member(member));
    activity_to_json(&member->activity, json);
    json_array_append_new(census->processes, json);
}

json_t *report_stalls(const struct session *session, const struct pending_call *calls)
{
    json_t *list = json_array();

    for (const struct pending_call *call = calls; call; call = call->next)
        json_array_append_new(list, json_pack("{sI sI ss so sf sb}", "pid", (json_int_t)call->pid,
                                              "tid", (json_int_t)call->tid, "call", call->row->name,
                                              "file", json_name(pending_data_path(call)),
                                              "age_seconds", seconds_since(call->start_ns),
                                              "began_earlier", call->began_earlier));
    return json_pack("{so so}", "in_flight", list, "waits", blocked_list(session));
}

static void add_to_count(json_t *object, const char *key, uint64_t more)
{
    json_t *count = json_object_get(object, key);

    json_integer_set(count, json_integer_value(count) + more);
}

json_t *report_live(struct session *session, bool is_stopping)
{
    struct recording *recording = session->recording;
    struct census census = {.processes = json_array()};

    shares_visit_recording(recording->serial, count_member, &census);
    json_t *json = describe(session, true);
    CLEANUP(pending_free) struct pending_call *calls = survey_pending(session);
    json_auto_t *stalls = report_stalls(session, calls);

    add_to_count(json, "process_count", json_array_size(census.processes));
    add_to_count(json, "lost_events", census.unmarked_loss);
    json_object_set_new(json, "processes", census.processes);
    json_object_update(json, stalls);
    json_object_set_new(json, "stopping", json_boolean(is_stopping));
    return json;
}

static json_t *describe_load(const struct meter_reading *reading)
{
    json_t *json = json_pack("{so so so}", "job_id", json_name(reading->job_id), "mount",
                             json_name(reading->mount), "fstype", json_name(reading->fstype));
    uint64_t calls = 0, ns = 0;

    for (int class = 0; class < CALL_CLASSES; class ++) {
        calls += reading->of[class].calls;
        ns += reading->of[class].ns;
    }
    set_count(json, "uid", reading->uid);
    set_count(json, "metadata_calls", reading->of[CLASS_METADATA].calls);
    set_count(json, "io_calls", calls);
    set_count(json, "bytes_read", reading->of[CLASS_READ].bytes);
    set_count(json, "bytes_written", reading->of[CLASS_WRITE].bytes);
    set_count(json, "io_ns", ns);
    return json;
}

static void add_job_load(json_t *status)
{
    size_t count = 0;
    AUTO_FREE struct meter_reading *readings = meters_read(&count);
    json_t *list = json_array();

    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, describe_load(&readings[i]));
    json_object_set_new(status, "job_load", list);
    json_object_set_new(status, "job_load_seconds", json_real(seconds_since(0)));
}

char *report_status(json_t *recordings, bool for_root)
{
    json_t *status = json_pack("{ss si ss sb so}", "version", DFTRACERD_VERSION, "protocol",
                               DFT_PROTOCOL_VERSION, "variant", programs_variant(),
                               "hooks_attached", hooks_attached(), "recordings", recordings);

    if (for_root)
        add_job_load(status);
    return into_text(status);
}
