#include "preview.h"

#include "daemon/pfw/encoder.h"

#include <sys/param.h>

static struct trace *new_scratch(struct preview *preview, const struct trace *model)
{
    struct trace *trace = trace_new(model->style, &preview->unheard, output_hold(model->output),
                                    false, model->pid, "");

    trace->reel = reel_new(preview->member->recording->keeper, "");
    trace->wanted = model->wanted;
    return trace;
}

/* Those that have no mark in the member's own trace yet. */
static void preview_losses(struct preview *preview)
{
    struct member *member = preview->member, *stand_in = &preview->stand_in;
    const struct process_entry *entry = member->process->entry;
    uint32_t unsupported = LOAD(entry->unsupported) - member->unsupported_marked;
    uint64_t lost = member_untaken_loss(member) + member->gap.count, end_ns = now_ns();
    uint64_t start_ns = MIN(LOAD(entry->loss_start_ns) ?: end_ns,
                            member->gap.count ? member->gap.start_ns : end_ns);

    stand_in->gap.count = 0;
    if (lost)
        encode_notice(stand_in->trace, "lost", member->view.pid, start_ns, end_ns, lost);
    if (lost && stand_in->region_trace)
        encode_notice(stand_in->region_trace, "lost", member->view.pid, start_ns, end_ns, lost);
    if (unsupported && !LOAD(entry->paused.at[member->place]))
        encode_notice(stand_in->trace, "unsupported", member->view.pid, end_ns, end_ns,
                      unsupported);
}

void preview_begin(struct preview *preview, struct member *member)
{
    struct process *process = member->process;
    struct member *stand_in = &preview->stand_in;

    *preview = (struct preview){member, *member, .deliver_earlier = process->deliver_earlier};
    ledger_init(&preview->unheard);
    stand_in->trace = new_scratch(preview, member_trace(member));
    if (member->region_trace)
        stand_in->region_trace = new_scratch(preview, member->region_trace);
    stand_in->striping = (struct striping){};
    stand_in->app_settled = true; /* its strings are the member's */
    memset(stand_in->file_cache, 0, sizeof(stand_in->file_cache));
    preview_losses(preview);
    process->members[member->place] = stand_in;
    process->deliver_earlier = NULL;
}

void preview_end(struct preview *preview)
{
    struct process *process = preview->member->process;

    process->members[preview->member->place] = preview->member;
    process->deliver_earlier = preview->deliver_earlier;
}

static struct excerpt *take(struct member *member, struct trace *trace, struct trace *scratch,
                            unsigned dump, uint64_t since_ns)
{
    struct trace_subject subject = member_subject(member);
    struct excerpt *excerpt = NULL;

    if (trace->wanted || scratch->wanted) {
        member_note_omissions(member, trace);
        excerpt = excerpt_of_trace(trace, scratch, &subject, dump, since_ns);
    }
    scratch->wanted = false;
    trace_close(scratch, &subject, 0);
    return excerpt;
}

struct excerpt *preview_take(struct preview *preview, unsigned dump, uint64_t since_ns)
{
    struct member *member = preview->member, *stand_in = &preview->stand_in;
    struct excerpt *excerpts = NULL, *excerpt;

    member_write_sums(member, UINT64_MAX);
    member_write_sums(stand_in, UINT64_MAX);
    striping_write(&stand_in->striping, stand_in->trace, true);
    if (stand_in->gap.count)
        encode_notice(stand_in->trace, "lost", member->view.pid, stand_in->gap.start_ns,
                      stand_in->gap.end_ns, stand_in->gap.count);
    if ((excerpt = take(member, member_trace(member), stand_in->trace, dump, since_ns)))
        DL_APPEND(excerpts, excerpt);
    if (stand_in->region_trace &&
        (excerpt = take(member, member->region_trace, stand_in->region_trace, dump, since_ns)))
        DL_APPEND(excerpts, excerpt);
    ledger_destroy(&preview->unheard);
    return excerpts;
}
