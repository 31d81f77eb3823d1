#include "daemon/kernel/wait_calls.h"
#include "lib/base/proc.h"
#include "look.h"
#include "waits.h"

#include <fcntl.h>

struct search {
    struct sleeper *sleepers;
    uint32_t process;
    int memory;
    struct sleeper *first_of_process;
};

static void add_sleeper(int task, pid_t tid, void *argument)
{
    struct search *search = argument;
    struct thread_look look;

    if (look_at_thread(task, search->memory, &look) || look.state != THREAD_SLEEPING)
        return;
    size_t size = size_of_path(&look.site.target.path);
    struct sleeper *sleeper = must(malloc(sizeof(*sleeper) + size));

    *sleeper = (struct sleeper){.daemon_tid = tid,
                                .process = search->process,
                                .switches = look.switches,
                                .site = look.site};
    sleeper->live.has_registers = look.has_user_stack;
    sleeper->live.thread_pointer = look.thread_pointer;
    sleeper->live.futex = look.site.nr == SYS_futex ? look.args[1] : 0;
    memcpy(&sleeper->live.registers, look.registers, sizeof(sleeper->live.registers));
    memcpy(sleeper->path, look.path, size);
    TABLE_ADD(search->sleepers, daemon_tid, sleeper);
    search->first_of_process = search->first_of_process ?: sleeper;
}

/* Of those from `first` on, which are one process's. */
static void add_stacks(struct live_stacks *live, int proc, struct sleeper *first)
{
    size_t count = 0;

    for (const struct sleeper *sleeper = first; sleeper; sleeper = sleeper->hh.next)
        count++;
    AUTO_FREE struct live_thread *threads = must(calloc(count, sizeof(*threads)));
    struct live_thread *thread = threads;

    for (const struct sleeper *sleeper = first; sleeper; sleeper = sleeper->hh.next)
        *thread++ = sleeper->live;
    free(live_stacks_read(live, proc, threads, count));
    thread = threads;
    for (struct sleeper *sleeper = first; sleeper; sleeper = sleeper->hh.next)
        sleeper->live = *thread++;
}

static void free_sleepers(struct sleeper **sleepers, struct sleeper *first)
{
    for (struct sleeper *sleeper = first, *following; sleeper; sleeper = following) {
        following = sleeper->hh.next;
        HASH_DEL(*sleepers, sleeper);
        free(sleeper->live.stack);
        free(sleeper);
    }
}

static void add_process(struct search *search, const struct process_entry *entry,
                        uint32_t recording, struct live_stacks *live)
{
    uint32_t exec_id = LOAD(entry->exec_id);
    AUTO_CLOSE int proc = kernel_open_process(entry, recording);
    AUTO_CLOSE int memory = openat(proc, "mem", O_RDONLY | O_CLOEXEC);

    *search = (struct search){search->sleepers, entry->serial, memory, NULL};
    if (kernel_allows_tracing(proc, search->process, recording))
        proc_each_thread(proc, add_sleeper, search);
    if (live && search->first_of_process)
        add_stacks(live, proc, search->first_of_process);
    /* It may have run a privileged program meanwhile. */
    if (!kernel_allows_tracing(proc, search->process, recording) || LOAD(entry->exec_id) != exec_id)
        free_sleepers(&search->sleepers, search->first_of_process);
}

struct sleeper *sleepers_list(const struct recording *recording, struct live_stacks *live)
{
    const struct process_entry *entry;
    struct search search = {};

    foreach_process_of (recording, entry, recording->serial)
        add_process(&search, entry, recording->serial, live);
    return search.sleepers;
}

void sleepers_free(struct sleeper **sleepers)
{
    free_sleepers(sleepers, *sleepers);
}
