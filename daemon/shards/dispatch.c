#include "dispatch.h"

#include "daemon/capture/trailer.h"
#include "daemon/layers/posix.h"
#include "daemon/layers/table.h"
#include "daemon/meters/meters.h"
#include "daemon/recording/announce.h"
#include "daemon/recording/deliver.h"
#include "daemon/recording/member.h"
#include "daemon/recording/summarising.h"

#include <sys/param.h>

struct parked_record {
    struct parked_record *prev, *next;
    uint64_t seen_ns, progress_ns;
    size_t size;
    uint64_t bytes[];
};

bool dispatch_meet_recordings(struct process *process)
{
    bool is_wanted = true;

    foreach_place (place, LOAD(process->entry->present) & ~process->audience) {
        uint32_t serial = process->entry->places[place].recording;
        struct recording *recording = recording_find(serial);

        if (recording)
            member_new(process, place, recording);
        else if (kernel_leave(process->serial, serial)) /* it forked as the recording ended */
            is_wanted = false;
    }
    return is_wanted;
}

static int read_file(struct process *process, const void *bytes, size_t size)
{
    const struct file_record *record = bytes;
    struct trailer trailer = trailer_of(record, size, sizeof(*record));

    trailer_skip_path(&trailer, &record->kernel);
    trailer_skip_path(&trailer, &record->opened);
    return trailer.left < 0 ? -EINVAL : announce_file(process, record);
}

static int read_identity(struct process *process, const void *bytes, size_t size)
{
    const struct identity_record *record = bytes;
    struct trailer trailer = trailer_of(record, size, sizeof(*record));
    struct identity identity;

    trailer_skip(&trailer, record->cwd.walked, true);
    trailer_skip(&trailer, record->executable_size, true);
    trailer_skip(&trailer, record->arguments_size, false);
    if (trailer.left < 0)
        return -EINVAL;
    layers_harvest(process); /* the last program's calls may name the trace */
    identity_from_record(&identity, record);
    app_name_note(process->serial, process->entry->parent, &identity.app);
    foreach_place (place, record->header.audience & process->audience)
        member_identify(process->members[place], &identity);
    return 0;
}

static int read_gap(struct process *process, const void *bytes, size_t size __attribute__((unused)))
{
    const struct gap_record *record = bytes;

    deliver_loss(process, record->header.audience, process_take_gap(process, record),
                 record->header.tid);
    return 0;
}

static int read_usage(struct process *process, const void *bytes,
                      size_t size __attribute__((unused)))
{
    const struct usage_record *record = bytes;

    foreach_place (place, record->header.audience & process->audience)
        if (process->members[place]->recording->summary)
            summarise_thread(process->members[place], record);
    return 0;
}

/* Returns false if the record has to wait. */
static bool read_record(struct process *process, const struct record_header *header, size_t size)
{
    static const struct reader own[RECORD_KINDS] = {
        [RECORD_FILE] = {RECORD_FILE, sizeof(struct file_record), read_file},
        [RECORD_IDENTITY] = {RECORD_IDENTITY, sizeof(struct identity_record), read_identity},
        [RECORD_GAP] = {RECORD_GAP, sizeof(struct gap_record), read_gap},
        [RECORD_USAGE] = {RECORD_USAGE, sizeof(struct usage_record), read_usage},
    };
    const struct reader *reader =
        layers_reader(header->kind) ?: &own[header->kind < RECORD_KINDS ? header->kind : 0];

    if (header->audience & ~process->audience)
        process->ending |= !dispatch_meet_recordings(process);
    int result =
        reader->read && size >= reader->fixed_size ? reader->read(process, header, size) : -EINVAL;

    if (result == -EINVAL)
        deliver_drop(process, header->audience);
    return result != -EAGAIN;
}

static void read_parked(struct process *process)
{
    for (struct parked_record *parked; (parked = process->parked);) {
        process->made_by_ns = parked->seen_ns;
        process->held_at_ns = parked->progress_ns;
        if (!read_record(process, (const struct record_header *)parked->bytes, parked->size))
            return;
        DL_DELETE(process->parked, parked);
        allowance_give_back(&process->share->memory, parked, sizeof(*parked) + parked->size);
    }
}

void dispatch_record(struct process *process, const void *record, size_t size, uint64_t progress_ns)
{
    /* With no room left, none waits any longer. */
    if (process->parked && allowance_is_spent(&process->share->memory))
        read_parked(process);
    process->made_by_ns = UINT64_MAX;
    if (!process->parked && read_record(process, record, size))
        return;
    struct parked_record *parked = allowance_take(&process->share->memory, sizeof(*parked) + size);

    *parked = (struct parked_record){.seen_ns = now_ns(), .progress_ns = progress_ns, .size = size};
    memcpy(parked->bytes, record, size);
    DL_APPEND(process->parked, parked);
}

static uint64_t parked_since_ns(const struct process *process)
{
    return process->parked ? process->parked->seen_ns : UINT64_MAX;
}

void dispatch_compare_parked(struct process *processes)
{
    uint64_t oldest_ns = UINT64_MAX, second_ns = UINT64_MAX;
    struct process *process;

    DL_FOREACH (processes, process) {
        second_ns = MIN(second_ns, MAX(oldest_ns, parked_since_ns(process)));
        oldest_ns = MIN(oldest_ns, parked_since_ns(process));
    }
    DL_FOREACH (processes, process)
        process->others_parked_ns = parked_since_ns(process) == oldest_ns ? second_ns : oldest_ns;
}

bool dispatch_catch_up(struct process *process, uint64_t progress_ns)
{
    read_parked(process);
    int result = process->parked ? -EAGAIN : layers_harvest(process);

    /* A tally that was missed is in the ring by now, so a hold lasts for one more drain. */
    if (result == -EAGAIN)
        process->held_at_ns = process->held_at_ns ?: progress_ns;
    else if (result != -ESTALE || process->has_missed_a_tally)
        process->held_at_ns = 0;
    process->has_missed_a_tally = result == -ESTALE;
    return result != -ESTALE;
}

static void settle(struct process *process, uint8_t audience)
{
    uint64_t end_ns = process_end_ns(process);

    layers_settle(process, audience);
    deliver_loss(process, process->audience, process_take_loss(process, end_ns), NULL);
}

void dispatch_finalize(struct process *process, uint8_t audience)
{
    settle(process, audience);
    foreach_place (place, audience & process->audience)
        member_finalize(process->members[place]);
}

void dispatch_end(struct process *process, uint8_t audience)
{
    settle(process, audience);
    if (process->ending && LOAD(process->entry->fate) == FATE_EXITED)
        posix_deliver_exit(process);
    foreach_place (place, audience & process->audience) {
        summarise_end(process->members[place]);
        member_end(process->members[place]);
    }
}

void dispatch_forget(struct process *process)
{
    process->impatient_until_ns = UINT64_MAX;
    read_parked(process);
    dispatch_end(process, process->audience);
    layers_forget(process);
    meters_forget(process);
    process_free(process);
}
