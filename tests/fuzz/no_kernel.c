/* Empty tables in place of the kernel programs. */
#include "daemon/kernel/programs.h"
#include "daemon/track/progress.h"

__attribute__((constructor)) static void make_tables(void)
{
    kernel.variant = "none";
    kernel.shard_count = 1;
    kernel.shared = NEW(struct shared_state);
    kernel.processes = must(calloc(PROCESS_SLOTS, sizeof(struct process_entry)));
    kernel.threads = must(calloc(THREAD_SLOTS, sizeof(struct thread_entry)));
    kernel.tally_count = 1 << TALLY_BITS;
    progress_register(0);
}

int __wrap_kernel_command(enum command command, uint64_t subject, uint64_t recording)
{
    (void)command, (void)subject, (void)recording;
    return -ESRCH;
}

void __wrap_kernel_forget_file(uint32_t recording, uint64_t address)
{
    (void)recording, (void)address;
}
