/* What differs between kernels in how they fetch a file's pages. */
#pragma once

#include <stdbool.h>

/* Whether a thread's count of bytes fetched includes its buffered reads on NFS. */
bool kernel_counts_nfs_reads(void);
/* Whether it has the tracepoints on faults in files, of Linux 6.12. */
bool kernel_traces_file_faults(void);
/* Whether a fault takes a lock of its own mapping, as from Linux 6.4. */
bool kernel_locks_each_mapping(void);
