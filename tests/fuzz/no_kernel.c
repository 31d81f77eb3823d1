#include "no_kernel.h"

#include "daemon/kernel/tables.h"

#include <sys/mman.h>

#define CPUS 1024 /* of any machine that a tape was recorded on */

static struct shared_state *shared;
static struct process_entry *processes;

__attribute__((constructor)) static void make_tables(void)
{
    kernel_map_tables();
}

const char *__wrap_programs_variant(void)
{
    return "none";
}

unsigned __wrap_programs_tally_count(void)
{
    return CPUS << TALLY_BITS;
}

void *__wrap_programs_map_table(const char *name, size_t size)
{
    void *table = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (equals(name, ".data.shared"))
        shared = table;
    else if (equals(name, "processes"))
        processes = table;
    return must(table == MAP_FAILED ? NULL : table);
}

static int leave(uint32_t process, uint32_t recording)
{
    struct process_entry *entry = &processes[PROCESS_SLOT(process)];
    int place = kernel_place_of(kernel_process(process), recording);

    return place < 0 ? -ESRCH : !(entry->present &= ~(1 << place));
}

int __wrap_programs_run(enum command command, uint64_t first, uint64_t second, uint64_t third)
{
    (void)third;
    if (command == COMMAND_LEAVE)
        return leave(first, second);
    if (command != COMMAND_RELEASE)
        return -ESRCH;
    STORE(shared->slot_owner[PROCESS_SLOT(first)], 0);
    return 0;
}

struct process_entry *no_kernel_capture(const struct process_entry *entry)
{
    processes[PROCESS_SLOT(entry->serial)] = *entry;
    STORE(shared->slot_owner[PROCESS_SLOT(entry->serial)], SHARE_OF(entry->shard) + 1);
    return &processes[PROCESS_SLOT(entry->serial)];
}

struct tally *no_kernel_tally(unsigned place)
{
    return (struct tally *)kernel_tally(place);
}
