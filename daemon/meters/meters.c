/* A process's side of the meters. It counts with no lock, and hands its counts in now and then. */
#include "meters.h"

#include "daemon/pfw/json.h"
#include "daemon/recording/locating.h"

#define HAND_IN_NS (200 * NS_PER_MS)
#define SLIPS 4

/* What it has counted on one mount. */
struct slip {
    uint64_t mount_hash;
    struct account *account;
    bool has_news;
    struct call_counts counts[CALL_CLASSES];
    struct latencies latencies[CALL_CLASSES];
};

struct process_meter {
    struct metered_job *job;
    char job_id[JOB_VALUE_MAX];
    uint32_t uid;
    uint64_t due_ns;
    unsigned slips_made;
    struct slip *slips[SLIPS];
    struct metered_file {
        uint64_t id;
        uint32_t version, judges; /* see judges_of */
        struct slip *slip;        /* NULL if no recording takes it */
    } files[FILE_CACHE_SIZE];
};

static void hand_in(struct slip *slip)
{
    if (!slip || !slip->has_news)
        return;
    account_add(slip->account, slip->counts, slip->latencies);
    *slip = (struct slip){.mount_hash = slip->mount_hash, .account = slip->account};
}

void meters_forget(struct process *process)
{
    struct process_meter *meter = process->meter;

    if (!meter)
        return;
    for (int i = 0; i < SLIPS; i++) {
        hand_in(meter->slips[i]);
        free(meter->slips[i]);
    }
    metered_job_drop(meter->job);
    free(meter);
    process->meter = NULL;
}

struct holder {
    const char *job_id;
    uint32_t uid;
};

/* The site's word comes first, then that of whoever started a recording, then the job's own. */
static struct holder holder_of(const struct process *process)
{
    const struct share *share = process->share;
    struct holder holder = {"", share->tenant};

    if (share->tenant > UINT32_MAX)
        holder.uid = LOAD(kernel_share(share->number)->tenant);
    foreach_place (place, process->audience) {
        const struct member *member = process->members[place];
        const struct recording *recording = member->recording;

        if (recording->has_job_uid)
            return (struct holder){recording->job_id, recording->job_uid};
        if (recording->job_id[0])
            holder.job_id = recording->job_id;
        else if (!holder.job_id[0])
            holder.job_id = member->job[JOB_ID];
    }
    return holder;
}

static struct process_meter *meter_of(struct process *process)
{
    struct holder holder = holder_of(process);
    struct process_meter *meter = process->meter;

    if (meter && meter->uid == holder.uid && equals(meter->job_id, holder.job_id))
        return meter;
    meters_forget(process);
    meter = process->meter = NEW(struct process_meter);
    meter->job = metered_job_hold(holder.job_id, holder.uid);
    meter->uid = holder.uid;
    snprintf(meter->job_id, sizeof(meter->job_id), "%s", holder.job_id);
    return meter;
}

static struct slip *slip_of(struct process_meter *meter, const struct location *location)
{
    const char *path = location->kernel_path ?: "";
    uint64_t hash = hash_text(path, location->mount_length);

    for (int i = 0; i < SLIPS; i++)
        if (meter->slips[i] && meter->slips[i]->mount_hash == hash)
            return meter->slips[i];
    struct slip **place = &meter->slips[meter->slips_made++ % SLIPS];

    hand_in(*place);
    if (*place)
        memset(meter->files, 0, sizeof(meter->files));
    else
        *place = NEW(struct slip);
    (*place)->mount_hash = hash;
    (*place)->account = account_find(meter->job, path, location->mount_length, location->fstype);
    return *place;
}

/* Those of the audience whose recordings still want calls that began then. */
static uint8_t listening(const struct process *process, uint8_t audience, const struct event *event)
{
    audience &= process->audience;
    foreach_place (place, audience)
        if (event->start_ns >= LOAD(process->members[place]->recording->stop_ns) ||
            !(LOAD(process->members[place]->entry->layers_ever) >> event->layer & 1))
            audience &= ~(1 << place);
    return audience;
}

/* It changes with the recordings of the audience, and with their filters. */
static uint32_t judges_of(const struct process *process, uint8_t audience)
{
    uint32_t mixed = 0;

    foreach_place (place, audience) {
        const struct recording *recording = process->members[place]->recording;

        mixed = (mixed + recording->serial) * 0x9e3779b1 + LOAD(recording->filter.generation);
    }
    return mixed;
}

__attribute__((noinline)) static struct slip *find_slip(struct process *process, uint8_t audience,
                                                        const struct event *event)
{
    struct location location;
    struct naming naming;

    foreach_place (place, audience)
        if (locate_event(process->members[place], event, &naming, &location) > 0)
            return slip_of(process->meter, &location);
    return NULL;
}

static struct slip *find_slip_of_file(struct process *process, uint8_t audience,
                                      const struct event *event)
{
    const struct file *file = event->target->file;
    struct metered_file *known = &process->meter->files[FILE_CACHE_SLOT(file->id)];
    uint32_t judges = judges_of(process, audience);

    if (known->id != file->id || known->version != file->version || known->judges != judges) {
        struct slip *slip = find_slip(process, audience, event);

        *known = (struct metered_file){file->id, file->version, judges, slip};
    }
    return known->slip;
}

void meters_count(struct process *process, uint8_t audience, const struct event *event)
{
    struct counted_call call;

    audience = listening(process, audience, event);
    /* Each recording that ends gets the calls under way, and they come again when they end. */
    if (!audience || (event->flags & EVENT_UNFINISHED) ||
        !counted_call_of(event, event->start_ns, &call))
        return;
    meter_of(process);
    struct slip *slip = is_on_one_file(event) ? find_slip_of_file(process, audience, event)
                                              : find_slip(process, audience, event);

    if (!slip)
        return;
    slip->has_news = true;
    call_counts_add(&slip->counts[call.op], &call.counts);
    slip->latencies[call.op].calls[latency_bucket(call.sums.most_ns)] += call.sums.calls;
    slip->latencies[call.op].ns += call.sums.ns;
}

void meters_note_stall(struct member *member, const struct file *file, uint64_t ns)
{
    const struct location location = location_of_name(file->names, file->fstype);

    account_note_stall(slip_of(meter_of(member->process), &location)->account, ns);
}

void meters_tend(struct process *process, uint64_t time_ns)
{
    struct process_meter *meter = process->meter;

    /* A job's script holds its series while it runs, even if it makes no call. */
    if (!meter && holder_of(process).job_id[0])
        meter_of(process);
    if (!meter || time_ns < meter->due_ns)
        return;
    meter->due_ns = time_ns + HAND_IN_NS;
    for (int i = 0; i < SLIPS; i++)
        hand_in(meter->slips[i]);
}
