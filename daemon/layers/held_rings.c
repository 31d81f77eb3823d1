#include "held_rings.h"

#include "lib/base/proc.h"

#define SEEKERS_MAX 64 /* to a share: a process can keep whoever reads its mappings waiting */
#define FIRST_PAUSE_US 100
#define LAST_PAUSE_US 2000000

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct held_rings *by_slot[PROCESS_SLOTS];
static unsigned seekers[SHARES_MAX + 1];

uint8_t audience_of_regions(const struct process_entry *entry)
{
    return LOAD(entry->audiences[LAYER_REGIONS]) & ~AUDIENCE_OF_FLAGS(LOAD(entry->paused.any));
}

static bool is_wanted(const struct process_entry *entry)
{
    return entry && !LOAD(entry->fate) && audience_of_regions(entry);
}

/* These two need the mutex. */
static struct held_rings *find(uint32_t serial)
{
    struct held_rings *held = by_slot[PROCESS_SLOT(serial)];

    return held && held->serial == serial ? held : NULL;
}

/* A shard asks for them as it parts with the process, by which time nobody wants its regions. */
static struct held_rings *find_or_add(uint32_t serial)
{
    if (!is_wanted(kernel_process(serial)))
        return NULL;
    if (!by_slot[PROCESS_SLOT(serial)]) {
        struct held_rings *held = NEW(struct held_rings);

        held->serial = serial;
        STORE(by_slot[PROCESS_SLOT(serial)], held);
    }
    return find(serial);
}

static void change_listeners(struct dft_ring *ring, uint32_t off, uint32_t on)
{
    GUARDED(ring);

    /* On first, so that no region finds nobody. */
    __atomic_or_fetch(&ring->listeners, on, __ATOMIC_ACQ_REL);
    __atomic_and_fetch(&ring->listeners, ~off, __ATOMIC_ACQ_REL);
}

static bool clock_is_counter(void)
{
    AUTO_FCLOSE FILE *source =
        fopen("/sys/devices/system/clocksource/clocksource0/current_clocksource", "re");
    char name[8];

    return source && fgets(name, sizeof(name), source) && !strcmp(name, "tsc\n");
}

static struct held_ring *begin_reading(struct dft_ring *shared, const struct held_ring *model)
{
    struct held_ring *ring = memcpy(NEW(struct held_ring), model, sizeof(*ring));
    GUARDED(shared);

    ring->taken_ns = now_ns();
    ring->has_stale_records =
        __atomic_fetch_add(&shared->listeners, DFT_ONE_READING, __ATOMIC_ACQ_REL) / DFT_ONE_READING;
    ring->answered = LOAD(shared->answered);
    STORE(shared->clock_is_counter, clock_is_counter());
    ring_reader_init(&ring->reader, shared, model->reader.clock_shift_ns);
    for (unsigned lane = 0; ring->has_stale_records && lane < DFT_LANES; lane++)
        ring->reader.lanes[lane].lost_taken = LOAD(shared->lanes[lane].lost);
    change_listeners(shared, DFT_PROBE_UNTIL_READ | DFT_READER_IS_AWAITED, DFT_RING_IS_READ);
    return ring;
}

/* Returns whether its copy of the library will be heard, and sets `probe`. */
static bool take(struct held_rings *held, const struct ring_file *file, struct held_ring *model,
                 uint64_t *probe)
{
    struct held_ring **room = NULL;

    for (struct held_ring **ring = held->rings + RINGS_MAX; ring-- > held->rings;) {
        if (*ring && (*ring)->inode == file->inode) {
            *probe = (*ring)->probe;
            return true;
        }
        room = *ring ? room : ring;
    }
    struct dft_ring *shared = file->fd < 0 ? NULL : ring_map(file);

    if (!shared)
        return false;
    model->inode = file->inode;
    model->probe = *probe = file->probe;
    if (room && ring_claim(file)) {
        STORE(*room, begin_reading(shared, model));
    } else {
        change_listeners(shared, DFT_READER_IS_AWAITED, DFT_PROBE_ALWAYS);
        ring_unmap(shared);
    }
    return true;
}

static void mark_unmapped(struct held_rings *held, const struct ring_files *files, uint64_t look_ns)
{
    for (struct held_ring **ring = held->rings; ring < held->rings + RINGS_MAX; ring++) {
        bool is_mapped = !*ring || (*ring)->taken_ns >= look_ns || files->count == RINGS_MAX;

        for (size_t i = 0; i < files->count && !is_mapped; i++)
            is_mapped = files->files[i].inode == (*ring)->inode;
        if (!is_mapped)
            STORE((*ring)->unmapped_ns, (*ring)->unmapped_ns ?: look_ns);
    }
}

static uint32_t a_listening_recording(const struct process_entry *entry)
{
    uint8_t audience = entry ? audience_of_regions(entry) : 0;

    return audience ? LOAD(entry->places[__builtin_ctz(audience)].recording) : 0;
}

struct ring_owners held_rings_take(int proc, uint32_t serial, int given)
{
    const struct process_entry *entry = kernel_process(serial);
    uint32_t recording = a_listening_recording(entry);
    CLEANUP(ring_files_close) struct ring_files files = {};
    struct ring_owners owners = {};
    struct proc_status status;
    uint64_t look_ns = now_ns();

    if (!recording || proc_read_status(proc, &status))
        return owners;
    struct held_ring model = {.exec_id = LOAD(entry->exec_id), .depth = status.depth};

    ring_files_open(&files, proc, status.ids[status.depth], given);
    /* After an exec they may be the next program's, for which there will be another look. */
    if (!files.count || model.exec_id != LOAD(entry->exec_id) ||
        !kernel_vouches_for(proc, serial, recording))
        return owners;
    model.reader.clock_shift_ns = proc_clock_shift(proc);
    LOCKED(&mutex);
    struct held_rings *held = find_or_add(serial);

    if (!held)
        return owners;
    model.audience = audience_of_regions(entry);
    mark_unmapped(held, &files, look_ns);
    for (size_t i = 0; i < files.count; i++)
        owners.count += take(held, &files.files[i], &model, &owners.probes[owners.count]);
    ring_files_close(&files); /* now, or its lock could outlast a ring that the shard lets go */
    return owners;
}

struct search {
    uint32_t serial;
    unsigned share;
};

static bool goes_on(const struct search *search, bool is_patient)
{
    LOCKED(&mutex);
    struct held_rings *held = find(search->serial);
    bool is_missing = held && is_patient && is_wanted(kernel_process(search->serial));

    for (size_t i = 0; is_missing && i < RINGS_MAX; i++)
        is_missing = !held->rings[i] || held->rings[i]->taken_ns < held->made_ns;
    if (!is_missing && held)
        held->is_seeking = false;
    seekers[search->share] -= !is_missing;
    return is_missing;
}

/* The kernel tells of the mapping before it is there. */
static void *seek(void *argument)
{
    AUTO_FREE struct search *search = argument;

    for (unsigned pause_us = FIRST_PAUSE_US;; pause_us *= 2) {
        const struct process_entry *entry = kernel_process(search->serial);
        uint32_t recording = a_listening_recording(entry);
        AUTO_CLOSE int proc = recording ? kernel_open_process(entry, recording) : -ESRCH;

        if (proc >= 0)
            held_rings_take(proc, search->serial, -1);
        if (!goes_on(search, pause_us < LAST_PAUSE_US))
            return NULL;
        usleep(pause_us);
    }
}

void held_rings_seek(uint32_t serial)
{
    LOCKED(&mutex);
    struct held_rings *held = find_or_add(serial);

    if (!held)
        return;
    struct search search = {serial, SHARE_OF(kernel_process(serial)->shard)};

    STORE(held->made_ns, now_ns());
    if (held->is_seeking || seekers[search.share] >= SEEKERS_MAX)
        return;
    struct search *copy = memcpy(NEW(struct search), &search, sizeof(search));

    held->is_seeking = !start_thread("dft-seeker", seek, copy);
    seekers[search.share] += held->is_seeking;
    if (!held->is_seeking)
        free(copy);
}

bool held_rings_include(uint32_t serial, uint64_t probe)
{
    LOCKED(&mutex);
    const struct held_rings *held = find(serial);

    for (size_t i = 0; held && i < RINGS_MAX; i++)
        if (held->rings[i] && held->rings[i]->probe == probe && !held->rings[i]->unmapped_ns)
            return true;
    return false;
}

uint64_t held_rings_made_ns(uint32_t serial)
{
    if (!LOAD(by_slot[PROCESS_SLOT(serial)]))
        return 0;
    LOCKED(&mutex);
    const struct held_rings *held = find(serial);

    return held ? held->made_ns : 0;
}

struct held_rings *held_rings_of(uint32_t serial, bool is_certain)
{
    if (!is_certain && !LOAD(by_slot[PROCESS_SLOT(serial)]))
        return NULL;
    LOCKED(&mutex);

    return find(serial);
}

/* With the mutex. */
static void let_go(struct held_ring **place)
{
    struct held_ring *ring = *place;

    /* The program may go on marking regions, after it has spoilt the ring or split its mapping. */
    bool is_given_up = ring->reader.faults >= RING_FAULTS_MAX || ring->unmapped_ns;

    change_listeners(ring->reader.ring, DFT_RING_IS_READ, is_given_up ? DFT_PROBE_ALWAYS : 0);
    ring_unmap(ring->reader.ring);
    STORE(*place, NULL);
    free(ring);
}

void held_rings_let_go(struct held_rings *held, size_t index, bool unless_wanted)
{
    LOCKED(&mutex);

    if (!unless_wanted || !is_wanted(kernel_process(held->serial)))
        let_go(&held->rings[index]);
}

void held_rings_forget(struct held_rings *held)
{
    LOCKED(&mutex);

    for (size_t i = 0; i < RINGS_MAX; i++)
        if (held->rings[i])
            let_go(&held->rings[i]);
    STORE(by_slot[PROCESS_SLOT(held->serial)], NULL);
    free(held);
}
