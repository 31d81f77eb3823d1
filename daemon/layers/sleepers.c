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

struct sleeper *sleepers_list(const struct recording *recording, struct live_stacks *live)
{
    const struct process_entry *entry;
    struct search search = {};

    foreach_process_of (recording, entry, recording->serial) {
        AUTO_CLOSE int proc = kernel_open_process(entry, recording->serial);
        AUTO_CLOSE int memory = openat(proc, "mem", O_RDONLY | O_CLOEXEC);

        search.process = entry->serial;
        search.memory = memory;
        search.first_of_process = NULL;
        /* Again, now that we hold the memory of whatever program it runs. */
        if (kernel_vouches_for(proc, entry->serial, recording->serial))
            proc_each_thread(proc, add_sleeper, &search);
        if (live && search.first_of_process)
            add_stacks(live, proc, search.first_of_process);
    }
    return search.sleepers;
}

void sleepers_free(struct sleeper **sleepers)
{
    for (struct sleeper *sleeper = *sleepers; sleeper; sleeper = sleeper->hh.next)
        free(sleeper->live.stack);
    TABLE_FREE(*sleepers);
}
