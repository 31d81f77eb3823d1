#include "stdio_calls.h"

#include "daemon/recording/deliver.h"
#include "layer.h"
#include "probe_record.h"

#define FAILED_OPENS 16 /* by tid */

struct failed_open {
    uint32_t tid;
    uint64_t start_ns;
    struct target target;
};

void stdio_note_failed_open(struct process *process, uint32_t tid, uint64_t start_ns,
                            const struct target *target)
{
    struct allowance *memory = &process->share->memory;
    struct failed_open *failed = process->layer_state[LAYER_STDIO];
    const size_t size = FAILED_OPENS * sizeof(*failed);

    if (!process_has_had(process, LAYER_STDIO))
        return;
    if (!failed)
        failed = process->layer_state[LAYER_STDIO] = memset(allowance_take(memory, size), 0, size);
    failed += tid % FAILED_OPENS;
    target_free(&failed->target, memory);
    *failed = (struct failed_open){tid, start_ns, target_keep(target, memory)};
}

static int read_stdio_call(struct process *process, const void *bytes, size_t size)
{
    const struct failed_open *failed = process->layer_state[LAYER_STDIO];
    const struct region_record *record = bytes;
    uint32_t tid = record->header.tid[0];
    CLEANUP(probe_event_free) struct probe_event probe;
    struct target stream;

    if (!probe_event_read(&probe, record, size) || probe.head.kind != DFTRACER_PROBE_STDIO)
        return -EINVAL;
    int result = process_find_file(process, record->file_id, &stream);

    probe.event.layer = LAYER_STDIO;
    probe.event.category = "STDIO";
    probe.event.target = &stream;
    if (record->file_id == NOT_A_FILE && failed && failed[tid % FAILED_OPENS].tid == tid &&
        failed[tid % FAILED_OPENS].start_ns >= probe.event.start_ns)
        probe.event.target = &failed[tid % FAILED_OPENS].target;
    if (!result)
        deliver_event(process, record->header.audience, &probe.event);
    return result;
}

static void forget(struct process *process)
{
    struct failed_open *failed = process->layer_state[LAYER_STDIO];

    for (int i = 0; i < FAILED_OPENS; i++)
        target_free(&failed[i].target, &process->share->memory);
    allowance_give_back(&process->share->memory, failed, FAILED_OPENS * sizeof(*failed));
}

const struct layer stdio_layer = {
    .readers = {{RECORD_STDIO, sizeof(struct region_record), read_stdio_call}},
    .forget = forget,
};
