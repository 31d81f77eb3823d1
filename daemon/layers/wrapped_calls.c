#include "wrapped_calls.h"

#include "daemon/pfw/encoder.h"
#include "daemon/pfw/keeper.h"
#include "daemon/recording/deliver.h"
#include "daemon/recording/member.h"
#include "layer.h"
#include "lib/protocol/wrapped_calls.h"
#include "wrapped_files.h"

#define RANK_DIGITS_MAX 10

static const struct {
    enum layer_id id;
    const char *name;
} layers[DFT_WRAPPED_LAYERS] = {
    [DFT_WRAPPED_MPI] = {LAYER_MPI, "mpi"}, [DFT_WRAPPED_HDF5] = {LAYER_HDF5, "hdf5"}};

/* One for both layers, as the first's. */
struct wrapped_state {
    struct wrapped_files files;
    uint64_t exec_ns, loaded_ns[DFT_WRAPPED_LAYERS];
    uint8_t told; /* the places that know which of them this program lacks */
};

/* NULL if no recording of it has had either layer. */
static struct wrapped_state *state_of(struct process *process)
{
    struct wrapped_state *state = process->layer_state[LAYER_MPI];

    if (state || !(process_has_had(process, LAYER_MPI) || process_has_had(process, LAYER_HDF5)))
        return state;
    state = allowance_take(&process->share->memory, sizeof(*state));
    return process->layer_state[LAYER_MPI] = memset(state, 0, sizeof(*state));
}

void wrapped_note_open(struct process *process, uint32_t tid, uint64_t end_ns,
                       const struct target *target)
{
    struct wrapped_state *state = state_of(process);

    if (state)
        wrapped_files_note_open(&state->files, &process->share->memory, tid, end_ns, target);
}

void wrapped_note_exec(struct process *process, uint64_t start_ns)
{
    struct wrapped_state *state = state_of(process);

    if (state) {
        state->exec_ns = start_ns;
        state->told = 0;
    }
}

/* A summary counts syscalls alone. */
static uint8_t audience_with(const struct process *process, uint8_t audience, enum layer_id layer)
{
    foreach_place (place, audience & process->audience)
        if (!(LOAD(process->members[place]->entry->layers_ever) >> layer & 1) ||
            process->members[place]->recording->summary)
            audience &= ~(1 << place);
    return audience & process->audience;
}

/* It is no event, and only bad news is a reason to make a file. */
static void write_notice(struct member *member, const struct event *notice, bool is_bad)
{
    struct trace *trace = member_trace(member);

    if (trace_is_backed_up(trace)) {
        member_drop_events(member, 1, now_ns(), now_ns());
        return;
    }
    size_t start = trace->size;

    encode_event(trace, notice,
                 &(struct event_view){.tid = member->view.pid, .start_ns = notice->start_ns});
    if (trace->reel)
        reel_add_note(trace->reel, trace->text + start, trace->size - start);
    trace->wanted |= is_bad;
    INCREASE(trace->ledger->unwrapped, is_bad);
    member_flush(member, 0);
}

static void deliver_notice(struct process *process, uint8_t audience, struct probe_event *probe)
{
    struct event *notice = &probe->event;
    bool is_bad = DFT_FORM_OF(probe->head.level) == DFT_FORM_UNWRAPPED;

    probe->args[0] = WORD_ARG("layer", layers[DFT_LAYER_OF(probe->head.level)].name);
    notice->args--;
    notice->arg_count++;
    notice->name = is_bad ? "unwrapped" : "wrapped";
    notice->category = "dftracer";
    foreach_place (place, audience)
        write_notice(process->members[place], notice, is_bad);
}

static int deliver_rank(struct process *process, uint8_t audience, const char *rank)
{
    size_t digits = strspn(rank, "0123456789");

    if (!digits || digits > RANK_DIGITS_MAX || rank[digits])
        return -EINVAL;
    foreach_place (place, audience)
        member_learn_rank(process->members[place], rank);
    return 0;
}

static int deliver_sum(struct process *process, uint8_t audience, struct event *event)
{
    int64_t figures[DFT_SUM_FIGURES];

    if (event->arg_count != DFT_SUM_FIGURES)
        return -EINVAL;
    for (int i = 0; i < DFT_SUM_FIGURES; i++) {
        figures[i] = event->args[i].integer;
        if (event->args[i].type != ARG_INTEGER || (figures[i] >> 62 && i != DFT_SUM_BYTES))
            return -EINVAL;
    }
    /* So few fit in a sum's span, which keeps a program from inflating the node's counts. */
    if (!figures[DFT_SUM_CALLS] || figures[DFT_SUM_CALLS] > INT32_MAX)
        return -EINVAL;
    event->sums = &(struct call_sums){.calls = figures[DFT_SUM_CALLS],
                                      .ns = figures[DFT_SUM_NS],
                                      .least_ns = figures[DFT_SUM_LEAST_NS],
                                      .most_ns = figures[DFT_SUM_MOST_NS]};
    event->args = &INTEGER_ARG("bytes_sum", figures[DFT_SUM_BYTES]);
    event->arg_count = figures[DFT_SUM_BYTES] >= 0;
    event->end_ns = event->start_ns + figures[DFT_SUM_SPAN_NS];
    event->flags = 0;
    foreach_place (place, audience)
        if (event->end_ns < process->members[place]->entry->joined_ns)
            audience &= ~(1 << place);
    deliver_event(process, audience, event);
    return 0;
}

static bool is_about_a_file(const struct event *call)
{
    return call->layer == LAYER_HDF5 || equals(call->category, "MPIIO");
}

static void deliver_call(struct process *process, struct wrapped_files *files, uint8_t audience,
                         struct event *call, bool is_opening)
{
    const struct arg *first = call->args;
    const char *path = NULL;
    struct allowance *memory = &process->share->memory;
    struct target target = {};

    if (call->arg_count && first->type == ARG_TEXT && equals(first->key, DFT_FILE_TAG)) {
        path = *first->text == '/' && strlen(first->text) < TYPED_PATH_MAX ? first->text : NULL;
        call->args++;
        call->arg_count--;
    }
    if (path) {
        target = is_opening ? wrapped_files_open(files, memory, path, call)
                            : wrapped_files_find(files, path);
        target = target_keep(&target, memory); /* delivering it may first deliver another open */
        call->target = &target;
    } else if (is_about_a_file(call)) {
        call->flags |= EVENT_FILTER_UNCERTAIN;
    }
    deliver_event(process, audience, call);
    call->target = NULL;
    target_free(&target, memory);
}

int wrapped_deliver(struct process *process, uint8_t audience, struct probe_event *probe)
{
    unsigned layer = DFT_LAYER_OF(probe->head.level), form = DFT_FORM_OF(probe->head.level);
    struct wrapped_state *state = state_of(process);
    struct event *event = &probe->event;

    if (layer >= DFT_WRAPPED_LAYERS || form > DFT_FORM_RANK)
        return -EINVAL;
    if (!state)
        return 0;
    event->layer = layers[layer].id;
    event->traits |= EVENT_IS_WRAPPED;
    audience = audience_with(process, audience, event->layer);
    switch (form) {
    case DFT_FORM_LOADED:
        state->loaded_ns[layer] = event->end_ns;
        return 0;
    case DFT_FORM_WRAPPED:
    case DFT_FORM_UNWRAPPED:
        deliver_notice(process, audience, probe);
        return 0;
    case DFT_FORM_RANK:
        return deliver_rank(process, audience, event->name);
    case DFT_FORM_SUM:
        return deliver_sum(process, audience, event);
    default:
        deliver_call(process, &state->files, audience, event, form == DFT_FORM_OPENING);
        return 0;
    }
}

/* A program that is static, or was started without LD_PRELOAD, cannot speak for itself. */
static void tell_of_unloaded(struct process *process, uint8_t audience)
{
    struct wrapped_state *state = process->layer_state[LAYER_MPI];

    for (int layer = 0; state && layer < DFT_WRAPPED_LAYERS; layer++) {
        const struct arg args[] = {WORD_ARG("layer", layers[layer].name),
                                   WORD_ARG("reason", "not_loaded")};
        const struct event notice = {.name = "unwrapped",
                                     .category = "dftracer",
                                     .start_ns = state->exec_ns,
                                     .end_ns = state->exec_ns,
                                     .args = args,
                                     .arg_count = ARRAY_SIZE(args)};

        foreach_place (place, audience_with(process, audience & ~state->told, layers[layer].id)) {
            struct member *member = process->members[place];

            if (state->loaded_ns[layer] < state->exec_ns && member->trace && member->trace->wanted)
                write_notice(member, &notice, true);
        }
    }
}

static void settle(struct process *process, uint8_t audience)
{
    struct wrapped_state *state = process->layer_state[LAYER_MPI];

    tell_of_unloaded(process, audience);
    if (state)
        state->told |= audience;
}

static void forget(struct process *process)
{
    struct wrapped_state *state = process->layer_state[LAYER_MPI];

    wrapped_files_free(&state->files, &process->share->memory);
    allowance_give_back(&process->share->memory, state, sizeof(*state));
}

const struct layer mpi_layer = {.settle = settle, .preview = tell_of_unloaded, .forget = forget};
const struct layer hdf5_layer = {};
