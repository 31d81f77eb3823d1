/* Tables in plain memory, in place of the kernel programs'. The replay suite uses them too. */
#pragma once

#include "bpf/tables.h"

/* Enters a copy of the entry in the table, where it stays until the daemon releases it. */
struct process_entry *no_kernel_capture(const struct process_entry *entry);
/* NULL if there is no such place. */
struct tally *no_kernel_tally(unsigned place);
