#include "shares.h"

#include "daemon/capture/mounts.h"

#include <sys/param.h>

#define TICK_NS (100 * NS_PER_MS)
#define LINGER_TICKS 10 /* the next recording often follows at once */
#define SMALL_RING (4 << 20)

struct seat {
    struct share share;
    enum { SPARE, OPENING, OPEN, CLOSING } state;
    unsigned holders;
    size_t ring_size;
    struct shard *shards[SHARE_SHARDS];
};

static struct share_sizes sizes;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; /* never held for long */
static pthread_cond_t opened = PTHREAD_COND_INITIALIZER;
static struct seat *seats[SHARES_MAX];

static bool has_full_rings(const struct seat *seat)
{
    return seat->share.shard_count == sizes.shard_count && seat->ring_size == sizes.ring_size;
}

/* With the mutex. */
static struct seat *add_seat(void)
{
    uint64_t rings = 0;
    int number = -1;

    for (int i = SHARES_MAX; i--;) {
        number = seats[i] ? number : i;
        rings += seats[i] ? seats[i]->share.shard_count * seats[i]->ring_size : 0;
    }
    if (number < 0)
        return NULL;
    struct seat *seat = seats[number] = must(aligned_alloc(_Alignof(struct seat), sizeof(*seat)));
    bool is_full_size = !rings || rings + sizes.shard_count * sizes.ring_size <= sizes.rings_memory;

    *seat = (struct seat){
        .share = {.number = number, .shard_count = is_full_size ? sizes.shard_count : 1},
        .ring_size = is_full_size ? sizes.ring_size : MIN(sizes.ring_size, SMALL_RING),
    };
    return seat;
}

static void remove_seat(struct seat *seat)
{
    LOCKED(&mutex);

    seats[seat->share.number] = NULL;
    free(seat);
    pthread_cond_broadcast(&opened);
}

static int make_rings(struct seat *seat, struct failure *failure)
{
    struct share *share = &seat->share;
    int result = rings_install(share->rings, share->shard_count, seat->ring_size,
                               share->number * SHARE_SHARDS);

    if (result == -ENOMEM)
        return fail(failure, ENOMEM, "no memory for %u rings of %zu KiB; lower the ring size",
                    share->shard_count, seat->ring_size >> 10);
    return result ? fail(failure, EIO, "cannot make a ring buffer: %s", strerror(-result)) : 0;
}

int shares_prepare(const struct share_sizes *given, struct failure *failure)
{
    sizes = *given;
    return make_rings(add_seat(), failure);
}

/* Making rings takes a while, so one set is kept for whoever comes next. */
static bool keep_as_spare(struct seat *seat)
{
    LOCKED(&mutex);

    for (int i = 0; i < SHARES_MAX; i++)
        if (seats[i] && seats[i]->state == SPARE)
            return false;
    if (has_full_rings(seat))
        seat->state = SPARE;
    pthread_cond_broadcast(&opened);
    return seat->state == SPARE;
}

static void close_seat(struct seat *seat)
{
    struct share *share = &seat->share;

    for (unsigned i = 0; i < share->shard_count && seat->shards[i]; i++) {
        shard_stop(seat->shards[i]);
        seat->shards[i] = NULL;
    }
    files_destroy(&share->files);
    mounts_free(share);
    kernel_close_share(share->number);
    if (keep_as_spare(seat))
        return;
    rings_remove(share->rings, share->shard_count, share->number * SHARE_SHARDS);
    remove_seat(seat);
}

static bool stays_open(struct seat *seat, unsigned *idle_ticks)
{
    LOCKED(&mutex);
    bool is_idle = !seat->holders && !LOAD(kernel_share(seat->share.number)->used[TABLE_PROCESSES]);

    *idle_ticks = is_idle ? *idle_ticks + 1 : 0;
    if (*idle_ticks >= LINGER_TICKS)
        seat->state = CLOSING;
    return seat->state != CLOSING;
}

static void *keep_house(void *argument)
{
    struct seat *seat = argument;
    struct share *share = &seat->share;

    for (unsigned idle_ticks = 0; stays_open(seat, &idle_ticks);) {
        usleep(TICK_NS / 1000);
        kernel_allot(share->number, share->tenant == 0);
        files_collect(&share->files, share_progress(share, NO_SHARD));
    }
    close_seat(seat);
    return NULL;
}

static int start_threads(struct seat *seat, struct failure *failure)
{
    struct share *share = &seat->share;
    int result = 0;

    share->memory.limit = sizes.memory;
    files_init(&share->files, share->number);
    kernel_open_share(share->number, share->shard_count, seat->ring_size);
    kernel_allot(share->number, share->tenant == 0);
    for (unsigned i = 0; i < share->shard_count && !result; i++)
        result = (seat->shards[i] = shard_start(share, i)) ? 0 : -errno;
    if ((result = result ?: start_thread("dft-share", keep_house, seat)))
        return fail(failure, EUSERS, "the daemon cannot start a thread: %s; try later",
                    strerror(-result));
    return 0;
}

/* Returns it held, and in `former` the state that it had. NULL if there is no seat left. */
static struct seat *take_seat(uint64_t tenant, int *former)
{
    LOCKED(&mutex);
    struct seat *seat = NULL, *spare = NULL;

    for (int i = 0; i < SHARES_MAX && !seat; i++) {
        if (seats[i] && seats[i]->state == SPARE)
            spare = seats[i];
        else if (seats[i] && seats[i]->state != CLOSING && seats[i]->share.tenant == tenant)
            seat = seats[i];
        if (seat && seat->state == OPENING) {
            pthread_cond_wait(&opened, &mutex);
            seat = spare = NULL;
            i = -1;
        }
    }
    *former = seat ? OPEN : spare ? SPARE : OPENING;
    if (!seat && (seat = spare ?: add_seat())) {
        seat->state = OPENING;
        seat->share.tenant = tenant;
    }
    if (seat)
        seat->holders++;
    return seat;
}

int shares_acquire(uint64_t tenant, struct failure *failure)
{
    int former, result;
    struct seat *seat = take_seat(tenant, &former);

    if (!seat)
        return fail(failure, EUSERS, "%d users are being recorded on this node, which is the limit",
                    SHARES_MAX);
    if (former == OPEN)
        return seat->share.number;
    if (former != SPARE && (result = make_rings(seat, failure))) {
        remove_seat(seat);
        return result;
    }
    if ((result = start_threads(seat, failure))) {
        seat->holders = 0;
        close_seat(seat);
        return result;
    }
    LOCKED(&mutex);

    seat->state = OPEN;
    pthread_cond_broadcast(&opened);
    return seat->share.number;
}

void shares_release(unsigned share)
{
    LOCKED(&mutex);

    seats[share]->holders--;
}

#define HELD_SEAT CLEANUP(let_go)

/* NULL unless it is open. */
static struct seat *hold(unsigned share)
{
    LOCKED(&mutex);
    struct seat *seat = share < SHARES_MAX ? seats[share] : NULL;

    if (!seat || seat->state != OPEN)
        return NULL;
    seat->holders++;
    return seat;
}

static void let_go(struct seat **seat)
{
    if (*seat)
        shares_release((*seat)->share.number);
}

uint64_t shares_memory(unsigned share)
{
    LOCKED(&mutex);

    return seats[share] ? LOAD(seats[share]->share.memory.used) : 0;
}

bool shares_find_name(unsigned share, uint64_t id, uint32_t recording, struct naming *naming,
                      char fstype[FSTYPE_MAX])
{
    HELD_SEAT struct seat *seat = hold(share);
    CLEANUP(file_drop) struct file *file = seat ? files_find(&seat->share.files, id) : NULL;

    if (!file)
        return false;
    naming->name = *file_name_in(file, recording);
    path_set(&naming->path, naming->name.path);
    path_set(&naming->kernel_path, naming->name.kernel_path);
    memcpy(fstype, file->fstype, FSTYPE_MAX);
    return true;
}

/* `shards` has a bit for each of the share's. Returns whether any member was visited. */
static bool run_in_share(unsigned share, uint64_t shards, const struct errand *errand)
{
    HELD_SEAT struct seat *seat = shards ? hold(share) : NULL;
    unsigned count = seat ? seat->share.shard_count : 0;
    struct errand errands[SHARE_SHARDS];
    bool visited = false;

    for (unsigned i = 0; i < count; i++) {
        if (!(shards >> i & 1))
            continue;
        errands[i] = *errand;
        shard_send(seat->shards[i], &errands[i]);
        if (errand->visit)
            shard_await(seat->shards[i], &errands[i]);
    }
    for (unsigned i = 0; i < count; i++) {
        if (shards >> i & 1) {
            shard_await(seat->shards[i], &errands[i]);
            visited |= errands[i].visited;
        }
    }
    return visited;
}

static bool run(struct errand errand)
{
    const struct process_entry *entry = errand.process ? kernel_process(errand.process) : NULL;
    uint64_t shards[SHARES_MAX + 1] = {};
    bool visited = false;

    if (entry)
        shards[SHARE_OF(entry->shard)] = 1ull << entry->shard % SHARE_SHARDS;
    else if (!errand.process)
        foreach_process_of (recording, entry, errand.recording)
            shards[SHARE_OF(entry->shard)] |= 1ull << entry->shard % SHARE_SHARDS;
    for (unsigned share = 0; share < SHARES_MAX; share++)
        visited |= run_in_share(share, shards[share], &errand);
    return visited;
}

void shares_catch_up(uint32_t recording)
{
    run((struct errand){.recording = recording});
}

void shares_await_events(uint32_t recording)
{
    run((struct errand){.recording = recording, .is_patient = true});
}

void shares_visit_recording(uint32_t recording, member_visitor *visit, void *argument)
{
    run((struct errand){.recording = recording, .visit = visit, .argument = argument});
}

bool shares_visit_member(uint32_t process, uint32_t recording, member_visitor *visit,
                         void *argument)
{
    return run((struct errand){
        .recording = recording, .process = process, .visit = visit, .argument = argument});
}

void shares_end_member(uint32_t process, uint32_t recording)
{
    run((struct errand){.recording = recording, .process = process, .end = true});
}

void shares_end_recording(uint32_t recording)
{
    run((struct errand){.recording = recording, .end = true});
}

void shares_check_alive(void)
{
    for (unsigned share = 0; share < SHARES_MAX; share++)
        run_in_share(share, UINT64_MAX, &(struct errand){});
}

void shares_wake(void)
{
    LOCKED(&mutex);

    for (int i = 0; i < SHARES_MAX; i++)
        for (unsigned j = 0; seats[i] && seats[i]->state == OPEN && j < seats[i]->share.shard_count;
             j++)
            if (seats[i]->shards[j])
                shard_wake(seats[i]->shards[j]);
}
