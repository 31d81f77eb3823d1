#include "thread_ids.h"

#include "lib/base/proc.h"

#define KNOWN_THREADS 4096 /* by id */
#define SCAN_PAUSE_NS (10 * NS_PER_MS)

struct thread_ids {
    uint64_t scanned_ns;
    struct known_thread {
        uint32_t own, tid[VIEWS];
    } known[KNOWN_THREADS];
};

static int depth_of(const struct process_entry *entry, int place)
{
    return kernel_recording(entry->places[place].recording)->pid_depth;
}

static struct thread_ids *ids_of(struct process *process, struct held_rings *held)
{
    const size_t size = sizeof(*held->threads);

    if (!held->threads)
        held->threads = memset(allowance_take(&process->share->memory, size), 0, size);
    return held->threads;
}

void thread_ids_note(struct process *process, struct held_rings *held, uint32_t own,
                     const uint32_t tid[VIEWS])
{
    if (held->threads || process->entry->ns_pid != process->entry->daemon_pid)
        ids_of(process, held)->known[own % KNOWN_THREADS] =
            (struct known_thread){own, {tid[0], tid[1]}};
}

struct scan {
    const struct process *process;
    struct thread_ids *ids;
};

static void learn_thread(int task, pid_t tid, void *argument)
{
    const struct scan *scan = argument;
    const struct process_entry *entry = scan->process->entry;
    struct proc_status status;

    (void)tid;
    if (proc_read_status(task, &status))
        return;
    struct known_thread *known = &scan->ids->known[status.ids[status.depth] % KNOWN_THREADS];

    known->own = status.ids[status.depth];
    foreach_place (place, scan->process->audience)
        if (depth_of(entry, place) <= status.depth)
            known->tid[entry->places[place].view % VIEWS] = status.ids[depth_of(entry, place)];
}

/* For threads that the probe has not announced, as where none could be set. */
static void scan_threads(const struct process *process, struct thread_ids *ids)
{
    if (now_ns() - ids->scanned_ns < SCAN_PAUSE_NS || LOAD(process->entry->fate))
        return;
    AUTO_CLOSE int proc = proc_open(process->entry->daemon_pid);

    proc_each_thread(proc, learn_thread, &(struct scan){process, ids});
    ids->scanned_ns = now_ns();
}

static uint32_t seen_from_outside(struct process *process, struct held_rings *held, uint32_t own,
                                  unsigned view)
{
    if (own == process->entry->ns_pid)
        return process->entry->views[view].pid;
    const struct known_thread *known = &ids_of(process, held)->known[own % KNOWN_THREADS];

    if (known->own != own || !known->tid[view])
        scan_threads(process, held->threads);
    return known->own == own && known->tid[view] ? known->tid[view] : own;
}

void thread_ids_find(struct process *process, struct held_rings *held, int depth, uint32_t own,
                     uint32_t tid[VIEWS])
{
    tid[0] = tid[1] = own;
    foreach_place (place, depth ? process->audience : 0) {
        unsigned view = process->entry->places[place].view % VIEWS;

        if (depth_of(process->entry, place) != depth)
            tid[view] = seen_from_outside(process, held, own, view);
    }
}

void thread_ids_forget(struct process *process, struct held_rings *held)
{
    if (held->threads)
        allowance_give_back(&process->share->memory, held->threads, sizeof(*held->threads));
}
