#include "stand_in.h"

#include "lib/base/proc.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/mman.h>

#ifndef __NR_pidfd_open /* as in the headers of RHEL 8 */
#define __NR_pidfd_open 434
#endif

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct shared_state *shared;
static struct process_entry *processes;
static int exits = -1; /* an epoll set of the processes' pidfds */

static struct handles {
    int proc, pidfd;
} handles[PROCESS_SLOTS];

void *stand_in_map_table(const char *name, size_t size)
{
    void *table = mmap(NULL, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    if (equals(name, ".data.shared"))
        shared = table;
    else if (equals(name, "processes"))
        processes = table;
    return must(table == MAP_FAILED ? NULL : table);
}

static struct process_entry *entry_of(uint32_t serial)
{
    struct process_entry *entry = &processes[PROCESS_SLOT(serial)];

    return shared->slot_owner[PROCESS_SLOT(serial)] && entry->serial == serial ? entry : NULL;
}

static int place_of(const struct process_entry *entry, uint32_t recording)
{
    for (int place = 0; entry && place < PLACES; place++)
        if ((entry->present >> place & 1) && entry->places[place].recording == recording)
            return place;
    return -1;
}

static struct recording_entry *recording_at(uint32_t serial)
{
    return &shared->recordings[RECORDING_SLOT(serial)];
}

/* Returns whether it is still alive. */
static bool bury_if_dead(struct process_entry *entry)
{
    struct proc_status status;

    if (!entry->fate &&
        (proc_read_status(handles[entry - processes].proc, &status) || status.is_dead)) {
        entry->end_ns = now_ns();
        STORE(entry->fate, FATE_VANISHED);
    }
    return !entry->fate;
}

static void *watch_exits(void *unused)
{
    for (struct epoll_event event;;) {
        if (epoll_wait(exits, &event, 1, -1) == 1)
            stand_in_run(COMMAND_BURY, event.data.u32, 0, 0);
    }
    return unused;
}

/* Where this fails, kernel_sweep notices the exit a second later. */
static void watch_exit(const struct process_entry *entry, int pidfd)
{
    if (exits < 0 && (exits = epoll_create1(EPOLL_CLOEXEC)) >= 0)
        start_thread("dft-exits", watch_exits, NULL);
    epoll_ctl(exits, EPOLL_CTL_ADD, pidfd,
              &(struct epoll_event){EPOLLIN | EPOLLONESHOT, {.u32 = entry->serial}});
}

static struct process_entry *find_by_pid(pid_t pid)
{
    for (unsigned slot = 0; slot < PROCESS_SLOTS; slot++)
        if (shared->slot_owner[slot] && processes[slot].present &&
            processes[slot].daemon_pid == (uint32_t)pid && bury_if_dead(&processes[slot]))
            return &processes[slot];
    return NULL;
}

static struct process_entry *capture(int proc, const struct proc_status *status, unsigned share)
{
    const __u8 *owner = memchr(shared->slot_owner, 0, PROCESS_SLOTS);
    const struct process_entry *parent = find_by_pid(status->ppid);
    struct share_entry *seat = &shared->shares[share];

    if (!owner)
        return NULL;
    unsigned slot = owner - shared->slot_owner;
    struct process_entry *entry = &processes[slot];

    handles[slot] = (struct handles){fcntl(proc, F_DUPFD_CLOEXEC, 0),
                                     syscall(__NR_pidfd_open, status->tgid, 0)};
    *entry = (struct process_entry){
        .serial = (entry->serial / PROCESS_SLOTS % 0xffff + 1) * PROCESS_SLOTS + slot,
        .parent = parent ? parent->serial : 0,
        .shard = share * SHARE_SHARDS + seat->next_shard++ % seat->shard_count,
        .start_ns = now_ns(),
        .host_pid = status->tgid,
        .daemon_pid = status->tgid,
        .ns_pid = status->ids[status->depth],
    };
    proc_read(proc, "comm", entry->comm, sizeof(entry->comm));
    entry->comm[strcspn(entry->comm, "\n")] = '\0';
    watch_exit(entry, handles[slot].pidfd);
    INCREASE(seat->used[TABLE_PROCESSES], 1);
    return entry;
}

/* The daemon's own pid namespace has the first view, and any other the second. */
static int join(int proc, uint32_t serial, unsigned share)
{
    struct recording_entry *recording = recording_at(serial);
    struct proc_status status;

    if (proc_read_status(proc, &status) || status.is_dead || status.depth < recording->pid_depth)
        return -ESRCH;
    struct process_entry *entry = find_by_pid(status.tgid);

    if (recording->serial != serial || !recording->is_open)
        return -EINVAL;
    if (place_of(entry, serial) >= 0)
        return -EEXIST;
    if (recording->processes >= recording->max_processes ||
        !(entry = entry ?: capture(proc, &status, share))) {
        INCREASE(recording->refused, 1);
        return -ENOSPC;
    }
    unsigned place = __builtin_ctz(~entry->present), view = recording->pid_depth != 0;

    if (place >= PLACES)
        return -EMLINK;
    entry->views[view] = (struct view){recording->pid_depth, status.ids[recording->pid_depth],
                                       view ? 0 : status.ppid};
    entry->places[place] = (struct place){.recording = serial,
                                          .joined_ns = entry->present ? now_ns() : entry->start_ns,
                                          .view = view};
    INCREASE(recording->processes, 1);
    STORE(entry->present, entry->present | 1 << place);
    STORE(shared->slot_owner[entry - processes], SHARE_OF(entry->shard) + 1);
    return entry->serial;
}

static void set_layers(struct process_entry *entry, int place, uint16_t layers, bool is_admitted)
{
    entry->places[place].layers_ever |= layers;
    entry->places[place].was_admitted |= is_admitted;
    STORE(entry->admitted, (entry->admitted & ~(1 << place)) | is_admitted << place);
    for (int layer = 0; layer < LAYER_COUNT; layer++)
        STORE(entry->audiences[layer],
              (entry->audiences[layer] & ~(1 << place)) | (layers >> layer & 1) << place);
}

static void vacate(struct process_entry *entry, int place)
{
    STORE(entry->present, entry->present & ~(1 << place));
    set_layers(entry, place, 0, false);
    INCREASE(recording_at(entry->places[place].recording)->processes, -1);
}

static void release(struct process_entry *entry)
{
    while (entry->present)
        vacate(entry, __builtin_ctz(entry->present));
    close_fd(&handles[entry - processes].proc);
    close_fd(&handles[entry - processes].pidfd);
    STORE(shared->slot_owner[entry - processes], 0);
    INCREASE(shared->shares[SHARE_OF(entry->shard)].used[TABLE_PROCESSES], -1);
}

static int find(int proc, uint32_t recording)
{
    struct proc_status status;
    const struct process_entry *entry =
        proc_read_status(proc, &status) ? NULL : find_by_pid(status.tgid);

    if (!entry)
        return -ESRCH;
    return recording && place_of(entry, recording) < 0 ? -EPERM : (int)entry->serial;
}

static int change_process(enum command command, struct process_entry *entry, uint32_t recording,
                          uint16_t layers)
{
    int place = place_of(entry, recording);

    if (command == COMMAND_BURY)
        bury_if_dead(entry);
    else if (command == COMMAND_RELEASE)
        release(entry);
    else if (place < 0)
        return -ESRCH;
    else if (command == COMMAND_LEAVE)
        vacate(entry, place);
    else
        set_layers(entry, place, layers, command == COMMAND_ADMIT);
    return command == COMMAND_LEAVE && !entry->present;
}

int stand_in_run(enum command command, uint64_t first, uint64_t second, uint64_t third)
{
    LOCKED(&mutex);

    switch (command) {
    case COMMAND_JOIN:
        return join(first, second, third);
    case COMMAND_FIND:
        return find(first, second);
    case COMMAND_ADMIT:
    case COMMAND_DISMISS:
    case COMMAND_LEAVE:
    case COMMAND_RELEASE:
    case COMMAND_BURY:
        return entry_of(first) ? change_process(command, entry_of(first), second, third) : -ESRCH;
    default:
        return -EOPNOTSUPP;
    }
}
