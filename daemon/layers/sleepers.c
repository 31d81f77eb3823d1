#include "lib/base/proc.h"
#include "look.h"
#include "waits.h"

#include <fcntl.h>

struct search {
    struct sleeper *sleepers;
    uint32_t process;
    int memory;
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
    memcpy(sleeper->path, look.path, size);
    TABLE_ADD(search->sleepers, daemon_tid, sleeper);
}

struct sleeper *sleepers_list(const struct recording *recording)
{
    const struct process_entry *entry;
    struct search search = {};

    foreach_process_of (recording, entry, recording->serial) {
        AUTO_CLOSE int proc = kernel_open_process(entry, recording->serial);
        AUTO_CLOSE int memory = openat(proc, "mem", O_RDONLY | O_CLOEXEC);

        search.process = entry->serial;
        search.memory = memory;
        /* Again, now that we hold the memory of whatever program it runs. */
        if (kernel_vouches_for(proc, entry->serial, recording->serial))
            proc_each_thread(proc, add_sleeper, &search);
    }
    return search.sleepers;
}

void sleepers_free(struct sleeper **sleepers)
{
    TABLE_FREE(*sleepers);
}
