/* Linked into the daemon, this copies all that its shards read to the file that $TAPE names. */
#include "daemon/shards/dispatch.h"
#include "tape.h"

#include <err.h>

void __real_dispatch_record(struct process *process, const void *record, size_t size,
                            uint64_t progress_ns);
void __real_dispatch_forget(struct process *process);

static void append(struct item item, const void *bytes)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    LOCKED(&mutex);
    AUTO_FCLOSE FILE *tape = fopen(getenv("TAPE") ?: "", "ae");

    if (!tape || !fwrite(&item, sizeof(item), 1, tape) || !fwrite(bytes, item.size, 1, tape))
        err(1, "cannot write to $TAPE");
}

void __wrap_dispatch_record(struct process *process, const void *record, size_t size,
                            uint64_t progress_ns)
{
    const struct record_header *header = record;

    append((struct item){ITEM_RECORD, header->kind, process->serial, size}, record);
    __real_dispatch_record(process, record, size, progress_ns);
}

void __wrap_dispatch_forget(struct process *process)
{
    const struct process_entry *entry = process->entry;
    const struct tally *tally;

    for (unsigned place = 0; (tally = kernel_tally(place)); place++)
        if (tally->header.process == process->serial)
            append((struct item){ITEM_TALLY, 0, process->serial, sizeof(*tally)}, tally);
    append((struct item){ITEM_CLOCK, 0, process->serial, sizeof(uint64_t)}, &entry->start_ns);
    append((struct item){ITEM_PROCESS, 0, process->serial, sizeof(*entry)}, entry);
    __real_dispatch_forget(process);
}
