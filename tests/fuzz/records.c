/*
 * One process's ring records, each after a 16-bit length, into two recordings that differ in all
 * they can. One byte in place of a record is an `enum happening`. Whatever the records hold, the
 * traces must be lines of valid JSON, and the owner must get all their memory back.
 */
#include "daemon/recording/member.h"
#include "daemon/shards/dispatch.h"
#include "no_kernel.h"

#include <assert.h>
#include <sys/param.h>

#define PROCESS 1
#define WHOLE 1 /* the recordings' serials */
#define SUMMED 2
#define SUMMED_PLACE (PLACES - 1)
#define ALL_LAYERS ((1 << LAYER_COUNT) - 1)
#define TALLIES 4

enum happening {
    CATCH_UP,
    OTHER_SHARD_STALLS,
    OTHER_SHARD_CATCHES_UP,
    ALLOWANCE_ENDS,
    ALLOWANCE_RETURNS,
    ONE_FINALIZES,
    ONE_STOPS,
    HAPPENINGS
};

int __wrap_agent_ask(struct agent *agent, const struct dft_message *request, const void *bytes,
                     size_t size, struct dft_message *reply, struct failure *failure)
{
    (void)agent, (void)request, (void)reply, (void)failure;
    for (const char *line = bytes, *end = line + size, *next; line < end; line = next + 1) {
        next = memchr(line, '\n', end - line);
        assert(next);
        json_auto_t *event =
            json_loadb(line, next - line, JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, NULL);

        if (!json_is_object(json_object_get(event, "args"))) {
            fprintf(stderr, "not an event: %.*s\n", (int)(next - line), line);
            abort();
        }
    }
    return 0;
}

static struct recording *begin_recording(uint32_t serial, const char *fields, size_t size)
{
    const struct dft_message settings = {(char *)fields, size, 0};
    struct recording *recording = recording_new(serial, &settings, ALL_LAYERS, 0);
    struct agent agent = NO_AGENT;

    recording->start_ns = 1;
    if (output_open(&recording->outbox, &agent, false, &recording->output))
        abort();
    recording_publish(recording);
    return recording;
}

static void end_recording(struct recording *recording)
{
    recording_unpublish(recording);
    recording_set_output(recording, NULL);
    outbox_close(&recording->outbox, UINT64_MAX);
    assert(!recording->members_size);
    recording_free(recording);
}

static void happen(struct process *process, enum happening happening)
{
    struct share *share = process->share;

    switch (happening) {
    case OTHER_SHARD_STALLS:
    case OTHER_SHARD_CATCHES_UP:
        share->progress[1].reached_ns = happening == OTHER_SHARD_STALLS ? 0 : UINT64_MAX;
        break;
    case ALLOWANCE_ENDS:
    case ALLOWANCE_RETURNS:
        share->memory.limit = happening == ALLOWANCE_ENDS ? share->memory.used : UINT64_MAX;
        break;
    case ONE_FINALIZES:
        dispatch_finalize(process, 1);
        break;
    case ONE_STOPS:
        dispatch_end(process, 1 << SUMMED_PLACE);
        kernel_leave(PROCESS, SUMMED);
        break;
    default:
        dispatch_compare_parked(process);
        dispatch_catch_up(process, 1);
        foreach_place (place, process->audience) {
            member_weigh(process->members[place]);
            member_write_sums(process->members[place], UINT64_MAX);
            member_flush(process->members[place], UINT64_MAX);
        }
    }
}

/* The same calls are made again, and the kernel sums them in the place that the record has left. */
static void refill_tally(const struct tally *record)
{
    if (record->place >= TALLIES)
        return;
    *no_kernel_tally(record->place) = *record;
    no_kernel_tally(record->place)->use++;
}

static void feed(struct process *process, const uint8_t *data, size_t size)
{
    for (size_t at = 2, length; at < size; at += length + 2) {
        length = MIN((size_t)(data[at - 2] | data[at - 1] << 8), size - at);
        /* Aligned as in the ring, and with nothing readable beyond it. */
        AUTO_FREE void *record = memcpy(must(malloc(length)), data + at, length);

        if (length == 1)
            happen(process, data[at] % HAPPENINGS);
        if (length >= sizeof(struct record_header))
            dispatch_record(process, record, length, 1);
        if (length >= sizeof(struct tally) && ((struct tally *)record)->header.kind == RECORD_TALLY)
            refill_tally(record);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char whole[] = "tids=1\0time_metric=NS\0data_dir=/data\0spelling=/mnt/real";
    static const char summed[] = "time_metric=US\0data_dir=/mnt\0data_dir=/data/b\0"
                                 "interval_ns=1000\0min_duration_ns=15\0sum_regions=1";
    struct recording *recordings[] = {begin_recording(WHOLE, whole, sizeof(whole)),
                                      begin_recording(SUMMED, summed, sizeof(summed))};
    struct share share = {.shard_count = 2, .memory.limit = UINT64_MAX};
    struct process_entry *entry = no_kernel_capture(&(struct process_entry){
        .serial = PROCESS,
        .present = 1 | 1 << SUMMED_PLACE,
        .start_ns = 1,
        .views = {{0, 7, 6}, {1, 2, 1}},
        .comm = "fuzz",
        .places = {{.recording = WHOLE, .joined_ns = 1, .layers_ever = ALL_LAYERS},
                   [SUMMED_PLACE] =
                       {.recording = SUMMED, .joined_ns = 5, .layers_ever = ALL_LAYERS, .view = 1}},
    });

    memset(no_kernel_tally(0), 0, TALLIES * sizeof(struct tally));
    files_init(&share.files, share.number);
    struct process *process = process_new(&share, entry);

    dispatch_meet_recordings(process);
    entry->lost = 3;
    feed(process, data, size);
    entry->end_ns = 40;
    entry->fate = FATE_EXITED;
    process->ending = true;
    dispatch_compare_parked(process);
    dispatch_catch_up(process, 1);
    dispatch_forget(process);
    kernel_release(PROCESS);
    files_destroy(&share.files);
    assert(!share.memory.used && !share.waiting_requests);
    end_recording(recordings[0]);
    end_recording(recordings[1]);
    return 0;
}
