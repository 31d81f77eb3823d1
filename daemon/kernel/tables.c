#include "tables.h"

#include "lib/base/proc.h"
#include "programs.h"

#include <bpf/bpf.h>
#include <sched.h>
#include <signal.h>

static struct shared_state *shared;
static struct process_entry *processes;
static const struct thread_entry *threads;
static struct mutes *mutes;
static const struct tally *tallies;
static unsigned tally_count;

/* A slot is sought in 32 tries, which begin to fail beyond three quarters. */
static const uint32_t capacities[TABLES] = {
    [TABLE_PROCESSES] = PROCESS_SLOTS / 4 * 3,
    [TABLE_THREADS] = THREAD_SLOTS / 4 * 3,
    [TABLE_SCHEDULES] = THREAD_SLOTS / 4 * 3,
    [TABLE_FILES] = OPEN_FILES_MAX,
};

void kernel_map_tables(void)
{
    tally_count = programs_tally_count();
    shared = programs_map_table(".data.shared", sizeof(*shared));
    processes = programs_map_table("processes", PROCESS_SLOTS * sizeof(*processes));
    threads = programs_map_table("threads", THREAD_SLOTS * sizeof(*threads));
    mutes = programs_map_table("mutes", RECORDING_SLOTS * sizeof(*mutes));
    tallies = programs_map_table("tallies", tally_count * sizeof(*tallies));
}

/* A hook holds a process's lock for microseconds. */
static int run(enum command command, uint64_t first, uint64_t second, uint64_t third)
{
    int result;

    while ((result = programs_run(command, first, second, third)) == -EBUSY)
        sched_yield();
    return result;
}

const struct share_entry *kernel_share(unsigned share)
{
    return &shared->shares[share];
}

void kernel_open_share(unsigned share, unsigned shard_count, size_t ring_size)
{
    STORE(shared->shares[share].ring_eighth, ring_size / 8);
    STORE(shared->shares[share].shard_count, shard_count);
    STORE(shared->shares[share].tenant, 0);
    STORE(shared->shares[share].is_mixed, false);
}

/* Three quarters of what the others have left, so that there is always some for the next. */
void kernel_allot(unsigned share, bool is_unlimited)
{
    for (int table = 0; table < TABLES; table++) {
        int64_t left = capacities[table];

        for (unsigned other = 0; other < SHARES_MAX; other++)
            left -= other == share ? 0 : LOAD(shared->shares[other].used[table]);
        STORE(shared->shares[share].allowed[table], is_unlimited ? UINT32_MAX
                                                    : left > 0   ? left / 4 * 3
                                                                 : 0);
    }
}

static void release_thread(const struct thread_entry *thread)
{
    run(COMMAND_RELEASE_THREAD, thread->host_tid, 0, 0);
}

void kernel_set_calm(unsigned share, unsigned shard, bool is_calm)
{
    __u64 *calm = &shared->shares[share].calm_shards;

    if (is_calm)
        __atomic_or_fetch(calm, 1ull << shard, __ATOMIC_SEQ_CST);
    else
        __atomic_and_fetch(calm, ~(1ull << shard), __ATOMIC_SEQ_CST);
}

void kernel_close_share(unsigned share)
{
    const struct share_entry *entry = kernel_share(share);
    int fd = programs_table_fd("files");
    const struct thread_entry *thread;
    struct file_key key, next;

    foreach_thread (thread)
        if (LOAD(thread->process) && thread->share == share)
            release_thread(thread);
    /* One key ahead, since a walk from a deleted key begins again. */
    for (int ended = !LOAD(entry->used[TABLE_FILES]) || bpf_map_get_next_key(fd, NULL, &next);
         !ended;) {
        key = next;
        ended = bpf_map_get_next_key(fd, &key, &next);
        if (key.share == share)
            kernel_forget_file(share, key.address);
    }
}

static struct recording_entry *recording_at(uint32_t serial)
{
    return &shared->recordings[RECORDING_SLOT(serial)];
}

const struct recording_entry *kernel_recording(uint32_t serial)
{
    return recording_at(serial);
}

void kernel_open_recording(const struct recording_entry *entry)
{
    kernel_unmute_all(entry->serial);
    *recording_at(entry->serial) = *entry;
    STORE(recording_at(entry->serial)->is_open, true);
}

void kernel_limit_processes(uint32_t recording, uint32_t limit)
{
    if (recording_at(recording)->max_processes != limit)
        STORE(recording_at(recording)->max_processes, limit);
}

void kernel_close_recording(uint32_t recording)
{
    STORE(recording_at(recording)->is_open, false);
}

static pthread_mutex_t cgroups_mutex = PTHREAD_MUTEX_INITIALIZER;

int kernel_watch_cgroup(uint32_t recording, int cgroup)
{
    LOCKED(&cgroups_mutex);

    return run(COMMAND_WATCH_CGROUP, cgroup, recording, 0);
}

void kernel_unwatch_cgroup(uint32_t recording)
{
    LOCKED(&cgroups_mutex);

    run(COMMAND_UNWATCH_CGROUP, 0, recording, 0);
}

void kernel_note_lost_name(uint32_t recording)
{
    STORE(recording_at(recording)->lost_names, true);
}

void kernel_mute(uint32_t recording, uint64_t file_id)
{
    __u64 *slot = &mutes[RECORDING_SLOT(recording)].file_ids[MUTE_SLOT(file_id)];

    if (LOAD(*slot) != file_id)
        STORE(*slot, file_id);
}

void kernel_unmute_all(uint32_t recording)
{
    struct mutes *own = &mutes[RECORDING_SLOT(recording)];

    for (size_t i = 0; i < ARRAY_SIZE(own->file_ids); i++)
        STORE(own->file_ids[i], 0);
}

const struct process_entry *kernel_process(uint32_t serial)
{
    const struct process_entry *entry = &processes[PROCESS_SLOT(serial)];
    bool taken = LOAD(shared->slot_owner[PROCESS_SLOT(serial)]);

    return taken && LOAD(entry->serial) == serial ? entry : NULL;
}

const struct process_entry *kernel_next_of_share(unsigned share, unsigned *slot)
{
    const __u8 *at = memchr(shared->slot_owner + *slot, share + 1, PROCESS_SLOTS - *slot);

    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    return at ? &processes[*slot = at - shared->slot_owner] : NULL;
}

const struct process_entry *kernel_next_of_recording(uint32_t recording, unsigned *slot)
{
    static const __u8 all_free[64];

    for (; *slot < PROCESS_SLOTS; ++*slot) {
        const __u8 *owner = &shared->slot_owner[*slot];

        /* Every recording walks the table at each tick, and it is mostly empty. */
        if (*slot % sizeof(all_free) == 0 && !memcmp(owner, all_free, sizeof(all_free)))
            *slot += sizeof(all_free) - 1;
        else if (LOAD(*owner) && kernel_place_of(&processes[*slot], recording) >= 0)
            return &processes[*slot];
    }
    return NULL;
}

int kernel_place_of(const struct process_entry *entry, uint32_t recording)
{
    unsigned present = entry ? LOAD(entry->present) : 0;

    for (int place = 0; place < PLACES; place++)
        if ((present >> place & 1) && LOAD(entry->places[place].recording) == recording)
            return place;
    return -1;
}

uint16_t kernel_layers_at(const struct process_entry *entry, int place)
{
    uint16_t layers = 0;

    for (int layer = 0; place >= 0 && layer < LAYER_COUNT; layer++)
        layers |= (LOAD(entry->audiences[layer]) >> place & 1) << layer;
    return layers;
}

bool kernel_runs_in(const struct process_entry *entry, uint32_t recording)
{
    int place = kernel_place_of(entry, recording);

    return place >= 0 && !LOAD(entry->fate) && !LOAD(entry->paused.at[place]);
}

int kernel_join(int proc, uint32_t recording, unsigned share)
{
    return run(COMMAND_JOIN, proc, recording, share);
}

void kernel_admit(uint32_t process, uint32_t recording, uint16_t layers)
{
    run(COMMAND_ADMIT, process, recording, layers);
}

void kernel_dismiss(uint32_t process, uint32_t recording)
{
    run(COMMAND_DISMISS, process, recording, 0);
}

bool kernel_leave(uint32_t process, uint32_t recording)
{
    return run(COMMAND_LEAVE, process, recording, 0) > 0;
}

void kernel_release(uint32_t process)
{
    run(COMMAND_RELEASE, process, 0, 0);
}

uint64_t kernel_take_loss_start(uint32_t process)
{
    return __atomic_exchange_n(&processes[PROCESS_SLOT(process)].loss_start_ns, 0,
                               __ATOMIC_ACQ_REL);
}

void kernel_expire_files(uint32_t process)
{
    INCREASE(processes[PROCESS_SLOT(process)].file_epoch, 1);
}

int kernel_find(int proc)
{
    return run(COMMAND_FIND, proc, 0, 0);
}

bool kernel_vouches_for(int proc, uint32_t process, uint32_t recording)
{
    return proc >= 0 && run(COMMAND_FIND, proc, recording, 0) == (int)process;
}

bool kernel_allows_tracing(int proc, uint32_t process, uint32_t recording)
{
    return proc >= 0 && run(COMMAND_FIND, proc, recording, true) == (int)process;
}

int kernel_open_process(const struct process_entry *entry, uint32_t recording)
{
    AUTO_CLOSE int proc = proc_open(entry->daemon_pid);

    return kernel_vouches_for(proc, entry->serial, recording) ? take_fd(&proc) : -ESRCH;
}

static bool is_unused(pid_t pid)
{
    return kill(pid, 0) && errno == ESRCH;
}

static void bury_if_gone(const struct process_entry *entry)
{
    uint32_t serial = LOAD(entry->serial);
    pid_t pid = LOAD(entry->daemon_pid);
    AUTO_CLOSE int proc = proc_open(pid);

    if (pid && (proc >= 0 || is_unused(pid)))
        run(COMMAND_BURY, serial, proc, 0);
}

const struct thread_entry *kernel_next_thread(unsigned *slot)
{
    const __u8 *at = memchr(shared->has_thread + *slot, true, THREAD_SLOTS - *slot);

    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    return at ? &threads[*slot = at - shared->has_thread] : NULL;
}

void kernel_sweep(void)
{
    const struct thread_entry *thread;

    for (unsigned slot = 0; slot < PROCESS_SLOTS; slot++)
        if (LOAD(shared->slot_owner[slot]) && !LOAD(processes[slot].fate))
            bury_if_gone(&processes[slot]);
    foreach_thread (thread)
        if (LOAD(thread->process) && is_unused(thread->daemon_tid))
            release_thread(thread);
}

void kernel_measure_thread(int task, uint32_t process)
{
    run(COMMAND_MEASURE_THREAD, task, process, 0);
}

void kernel_release_threads(void)
{
    const struct thread_entry *thread;

    foreach_thread (thread)
        if (LOAD(thread->process))
            release_thread(thread);
}

int kernel_check_file(unsigned share, uint64_t address, uint64_t id)
{
    return run(COMMAND_CHECK_FILE, address, share, id);
}

void kernel_forget_file(unsigned share, uint64_t address)
{
    run(COMMAND_FORGET_FILE, address, share, 0);
}

const struct tally *kernel_tally(unsigned place)
{
    return place < tally_count ? &tallies[place] : NULL;
}
