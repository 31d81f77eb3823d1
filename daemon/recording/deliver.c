#include "deliver.h"

#include "daemon/pfw/encoder.h"
#include "daemon/pfw/region_sums.h"
#include "daemon/pfw/shorthand.h"
#include "daemon/pfw/sums.h"
#include "daemon/pfw/wrapped_sums.h"
#include "incidents.h"
#include "member.h"
#include "naming.h"
#include "summarising.h"

enum outcome { OUTCOME_KEPT, OUTCOME_FILTERED, OUTCOME_LOST };

static struct named_file *write_name(struct trace *trace, const struct file_name *name,
                                     const char *fstype)
{
    struct named_file *file = trace_name_file(trace, name->path, strlen(name->path));

    if (name->mount_length && !file->mount_written)
        trace_name_mount(trace, file, name->kernel_path, name->mount_length, fstype);
    return file;
}

__attribute__((noinline)) static bool learn_file(struct member *member, const struct file *file,
                                                 struct known_file *known)
{
    struct recording *recording = member->recording;
    uint32_t generation = LOAD(recording->filter.generation);
    const struct file_name *name = file_name_in(file, recording->serial);
    enum verdict verdict = naming_judge(recording, name, file->fstype);

    /* Names are bounded by events, so a stalled output stops both. */
    if (verdict != VERDICT_FILTERED && trace_is_backed_up(member_trace(member)))
        return false;
    *known = (struct known_file){
        .id = file->id,
        .file = verdict == VERDICT_FILTERED ? NULL : write_name(member->trace, name, file->fstype),
        .version = file->version,
        .filter_generation = generation,
        .flags = verdict == VERDICT_IN_DOUBT ? EVENT_FILTER_UNCERTAIN : 0,
    };
    return true;
}

static enum outcome name_open_file(struct member *member, const struct file *file,
                                   struct event_view *view)
{
    struct known_file *known = &member->file_cache[FILE_CACHE_SLOT(file->id)];

    if ((known->id != file->id || file->id == NOT_A_FILE || known->version != file->version ||
         known->filter_generation != LOAD(member->recording->filter.generation)) &&
        !learn_file(member, file, known))
        return OUTCOME_LOST;
    if (!known->file) {
        kernel_mute(member->recording->serial, file->id);
        return OUTCOME_FILTERED;
    }
    view->file = known->file;
    view->flags |= known->flags;
    return OUTCOME_KEPT;
}

static bool is_chosen_for_sums(struct member *member, const struct event *event)
{
    struct summable_call call = {event, member->app.text, member->job[JOB_RANK],
                                 &member->allowance_spent_ns};

    return summing_takes(&member->recording->summing, &member->recording->style, &call);
}

static bool is_summed(struct member *member, const struct event *event,
                      const struct event_view *view)
{
    const struct recording *recording = member->recording;
    /* A sum has no place for any other doubt. */
    const uint32_t harmless = EVENT_OFFSET_UNCERTAIN | EVENT_FILTER_UNCERTAIN | EVENT_LAST_CLOSE;

    if (!recording->summing.below_ns || !view->file || !(event->traits & EVENT_IS_SUMMABLE) ||
        (view->flags & ~harmless))
        return false;
    return event->sums || is_chosen_for_sums(member, event);
}

/* A sum has no place for any doubt. As in DFTracer, the tracer's own category is never summed. */
static bool is_summed_region(struct member *member, const struct event *event,
                             const struct event_view *view)
{
    return member->recording->summing.takes_regions && (event->traits & EVENT_IS_REGION) &&
           event->kind == EVENT_SPAN && !view->flags && !equals(event->category, "dftracer") &&
           is_chosen_for_sums(member, event);
}

/* All but its strings. */
static struct sum_key key_of_sum(const struct trace *trace, const struct named_file *file,
                                 uint64_t start_ns, unsigned traits, unsigned error)
{
    return (struct sum_key){
        .file_hash = file->hash,
        .interval_start_ns = sums_interval_of(trace->style, start_ns),
        .error = error,
        .moves_bytes = (traits & (EVENT_READS | EVENT_WRITES)) && !error,
        .has_storage_bytes = !!(traits & EVENT_HAS_STORAGE_BYTES),
        .has_waited = !!(traits & EVENT_HAS_WAITED),
    };
}

static void add_to_sums(struct trace *trace, const struct event *event,
                        const struct event_view *view, const struct call_sums *sums)
{
    struct sum_key key =
        key_of_sum(trace, view->file, event->start_ns, event->traits, event->error);

    key.name = event->name;
    key.category = event->category;
    key.syscall = event->syscall;
    key.via = event->via;
    key.op = event->op;
    key.kept_in_doubt = !!(view->flags & EVENT_FILTER_UNCERTAIN);
    sums_add(trace, &key, sums);
}

static void write_wrapped(struct member *member, const struct event *event,
                          const struct event_view *view, uint64_t ns)
{
    if (event->sums)
        wrapped_sums_write(member->trace, event, view);
    else if (!member->recording->summing.below_ns || !is_chosen_for_sums(member, event) ||
             !wrapped_sums_add(member->trace, event, view, ns))
        encode_event(member->trace, event, view);
}

static void note_side_effects(struct member *member, struct trace *trace, const struct event *event)
{
    struct ledger *ledger = trace->ledger;

    /* INIT alone marks what is used. */
    trace->wanted |= !(event->traits & EVENT_IS_INCIDENTAL) && event->kind != EVENT_MARK_USED;
    /* The first program to move data or to mark a region names the file. */
    if (event->traits & (EVENT_READS | EVENT_WRITES | EVENT_IS_REGION))
        member->app_settled |= !member->app.is_shell;
    if ((event->flags & EVENT_UNFINISHED) &&
        !(event->traits & (EVENT_IS_PROGRAMS | EVENT_IS_THREADS)))
        INCREASE(ledger->unfinished, 1);
    if (event->stack) {
        INCREASE(ledger->wanted_stacks, 1);
        INCREASE(ledger->missing_stacks, !event->stack->text);
    }
    if (event->traits & EVENT_MAPS)
        INCREASE(ledger->mappings, 1);
}

/* Not at the open: a program may set the layout after that. */
static bool is_on_stripes(const struct event *event)
{
    return ((event->traits & (EVENT_READS | EVENT_WRITES)) || event->layer == LAYER_MAPPED) &&
           event->target->file && event->target->file->striped_inode;
}

static enum outcome write_event(struct member *member, const struct event *event,
                                const struct event_view *view)
{
    struct trace *trace = (event->traits & EVENT_IS_REGION) && member->region_trace
                              ? member->region_trace
                              : member_trace(member);
    uint64_t ns = event->end_ns > view->start_ns ? event->end_ns - view->start_ns : 0;
    const struct call_sums one = {
        1, ns, ns, ns, event->bytes, event->bytes, event->bytes, event->storage_bytes};
    const struct call_sums *sums = event->sums ?: &one;

    if (event->kind != EVENT_APP_METADATA && event->kind != EVENT_MARK_USED &&
        !(event->traits & EVENT_IS_LAST) && trace_is_backed_up(trace))
        return OUTCOME_LOST;
    if (member->gap.count)
        member_mark_gap(member);
    if (event->traits & EVENT_IS_WRAPPED)
        write_wrapped(member, event, view, ns);
    else if (is_summed(member, event, view))
        add_to_sums(trace, event, view, sums);
    else if (!(is_summed_region(member, event, view) && region_sums_add(trace, event, ns)) &&
             (event->sums || !encode_event(trace, event, view)))
        return OUTCOME_LOST;
    note_side_effects(member, trace, event);
    if (view->file && !view->file->layout_asked && is_on_stripes(event))
        striping_ask(&member->striping, member->recording, trace, event, view->file,
                     member->view.pid);
    if (event->kind != EVENT_SPAN)
        return OUTCOME_KEPT;
    if (member->recording->triggers)
        incidents_note_event(
            &(struct witness){member->recording, member->process->entry, member->place}, event,
            view->file ? view->file->path : NULL);
    event_count(trace_count(trace, view->file, sums->calls), event, sums);
    event_count(&member->activity, event, sums);
    return OUTCOME_KEPT;
}

/* An event with a path, or with two files. */
__attribute__((noinline)) static enum outcome
write_by_path(struct member *member, const struct event *event, struct event_view *view)
{
    const struct target *targets[2] = {event->target, event->peer};
    bool either = event->peer && (event->traits & EVENT_RENAMES), has_name[2] = {};
    enum verdict verdicts[2] = {};
    struct naming namings[2];

    if (target_is_nameless(event->target) || (either && target_is_nameless(event->peer)))
        return OUTCOME_LOST;
    for (int i = 0; i < 2; i++) {
        if (!(has_name[i] =
                  targets[i] && target_exists(targets[i]) && !target_is_nameless(targets[i])))
            continue;
        naming_of_target(member->recording, targets[i], &namings[i]);
        verdicts[i] = naming_judge(member->recording, &namings[i].name, namings[i].fstype);
        if (verdicts[i] == VERDICT_FILTERED && !target_has_path(targets[i]))
            kernel_mute(member->recording->serial, targets[i]->file->id);
    }
    /* A failed exec counts only under a data dir, since every search of PATH makes a few. */
    if (has_name[0] && (event->traits & EVENT_RUNS_TARGET) && !event->error)
        verdicts[0] = VERDICT_DATA;
    if (!either)
        verdicts[1] = VERDICT_FILTERED;
    if (verdicts[0] == VERDICT_FILTERED && verdicts[1] == VERDICT_FILTERED)
        return OUTCOME_FILTERED;
    if (verdicts[0] != VERDICT_DATA && verdicts[1] != VERDICT_DATA)
        view->flags |= EVENT_FILTER_UNCERTAIN;
    struct trace *trace = member_trace(member);

    if (trace_is_backed_up(trace))
        return OUTCOME_LOST;
    if (event->traits & EVENT_RUNS_TARGET)
        view->program = namings[0].name.path;
    else if (has_name[0])
        view->file = write_name(trace, &namings[0].name, namings[0].fstype);
    if (has_name[1])
        view->peer = write_name(trace, &namings[1].name, namings[1].fstype);
    enum outcome outcome = write_event(member, event, view);

    view->program = NULL;
    return outcome;
}

/* A wait's file is named whatever the data dirs. */
__attribute__((noinline)) static enum outcome
write_unfiltered(struct member *member, const struct event *event, struct event_view *view)
{
    struct naming naming;

    if (trace_is_backed_up(member_trace(member)))
        return OUTCOME_LOST;
    naming_of_target(member->recording, event->target, &naming);
    view->file = write_name(member->trace, &naming.name, naming.fstype);
    return write_event(member, event, view);
}

static void deliver_to(struct member *member, const struct event *event)
{
    const struct place *place = member->entry;
    const struct target *target = event->target;
    struct event_view view = {event->tid[place->view % VIEWS],
                              event->flags,
                              event->start_ns,
                              NULL,
                              NULL,
                              NULL,
                              place->view % VIEWS};
    enum outcome outcome = OUTCOME_KEPT;

    if (event->start_ns >= LOAD(member->recording->stop_ns) ||
        !(LOAD(place->layers_ever) >> event->layer & 1) ||
        ((event->traits & EVENT_IS_LAST) && !member->trace && !member->gap.count))
        return;
    if (member->recording->summary) {
        summarise_event(member, event);
        return;
    }
    /* A region may rightly have begun in the parent. */
    if (event->start_ns <
            (event->traits & EVENT_IS_PROGRAMS ? member->recording->start_ns : place->joined_ns) &&
        !event->sums) {
        view.start_ns = place->joined_ns;
        view.flags |= EVENT_CLIPPED;
    }
    if (target && (event->traits & EVENT_IS_THREADS))
        outcome = write_unfiltered(member, event, &view);
    else if (target && (event->peer || target_has_path(target) || !target->file ||
                        (event->traits & EVENT_RUNS_TARGET)))
        outcome = write_by_path(member, event, &view);
    else if (!target || (outcome = name_open_file(member, target->file, &view)) == OUTCOME_KEPT)
        outcome = write_event(member, event, &view);
    if (outcome == OUTCOME_LOST)
        member_drop_events(member, event->sums ? event->sums->calls : 1,
                           event->end_ns ? view.start_ns : now_ns(), event->end_ns ?: now_ns());
    if ((member->trace && trace_is_full(member->trace)) || member->region_trace)
        member_flush(member, 0);
}

void deliver_event(struct process *process, uint8_t audience, const struct event *event)
{
    if (process->deliver_earlier && event->end_ns > process->earliest_held_ns)
        process->deliver_earlier(process, event->end_ns);
    foreach_place (place, audience & process->audience)
        deliver_to(process->members[place], event);
}

/* Whether the recording would only name the call's file, and then write or sum the call. */
static bool only_keeps(const struct member *member, const struct plain_call *call, uint64_t ns)
{
    const struct recording *recording = member->recording;
    const struct process *process = member->process;

    return !recording->summary && !summing_needs_events(&recording->summing) &&
           !member->gap.count && call->start_ns >= member->entry->joined_ns &&
           call->start_ns < LOAD(recording->stop_ns) &&
           (LOAD(member->entry->layers_ever) >> LAYER_POSIX & 1) &&
           (ns < recording->min_wait_ns || !process_may_want_stacks(process)) &&
           (!recording->triggers || incidents_pass_over(recording->triggers, ns, call->end_ns));
}

static void sum_plain_call(struct trace *trace, const struct plain_call *call,
                           const struct named_file *file, const struct call_sums *one)
{
    struct sum_key key = key_of_sum(trace, file, call->start_ns, call->traits,
                                    call->ret < 0 && call->ret >= -ERRNO_MAX ? -call->ret : 0);

    key.name = call->form->name;
    key.category = posix_category;
    key.syscall = call->form->syscall;
    sums_add(trace, &key, one);
}

/* As deliver_to would. Returns false, having written no more than a name, if it takes that. */
static bool write_plain_call(struct member *member, const struct plain_call *call,
                             const struct file *file)
{
    uint64_t ns = call->end_ns - call->start_ns, bytes = call->ret > 0 ? call->ret : 0;
    const struct call_sums one = {1, ns, ns, ns, bytes, bytes, bytes, call->storage_bytes};
    bool moves_data = call->traits & (EVENT_READS | EVENT_WRITES);
    struct event_view view = {};

    if (call->end_ns < call->start_ns || !only_keeps(member, call, ns))
        return false;
    enum outcome outcome = name_open_file(member, file, &view);
    struct trace *trace = member->trace;

    if (outcome != OUTCOME_KEPT)
        return outcome == OUTCOME_FILTERED;
    if (view.flags || (moves_data && file->striped_inode && !view.file->layout_asked) ||
        trace_is_backed_up(trace))
        return false;
    if (ns < member->recording->summing.below_ns && (call->traits & EVENT_IS_SUMMABLE))
        sum_plain_call(trace, call, view.file, &one);
    else
        shorthand_add(trace, call, call->tid[member->entry->view % VIEWS], view.file);
    trace->wanted = true;
    member->app_settled |= moves_data && !member->app.is_shell;
    count_calls(trace_count(trace, view.file, 1), LAYER_POSIX, call->traits, &one);
    count_calls(&member->activity, LAYER_POSIX, call->traits, &one);
    if (trace_is_full(trace))
        member_flush(member, 0);
    return true;
}

uint8_t deliver_plain_call(struct process *process, uint8_t audience, const struct plain_call *call,
                           const struct file *file)
{
    if (process->deliver_earlier && call->end_ns > process->earliest_held_ns)
        process->deliver_earlier(process, call->end_ns);
    foreach_place (place, audience & process->audience)
        if (write_plain_call(process->members[place], call, file))
            audience &= ~(1 << place);
    return audience & process->audience;
}

void deliver_drop(struct process *process, uint8_t audience)
{
    foreach_place (place, audience & process->audience)
        member_drop_events(process->members[place], 1, now_ns(), now_ns());
}

void deliver_loss(struct process *process, uint8_t audience, struct loss loss, const uint32_t *tids)
{
    foreach_place (place, audience & process->audience)
        member_note_loss(process->members[place], &loss, tids);
}

static bool takes_file(struct member *member, const struct file *file)
{
    return member->recording->summary
               ? summarise_takes_file(member, file)
               : name_open_file(member, file, &(struct event_view){}) != OUTCOME_FILTERED;
}

uint8_t audience_of_file(struct process *process, uint8_t audience, const struct file *file)
{
    foreach_place (place, audience & process->audience)
        if (!takes_file(process->members[place], file))
            audience &= ~(1 << place);
    return audience & process->audience;
}
