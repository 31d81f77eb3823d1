/* A seccomp filter may kill the process for any syscall that the program itself does not make. */
#ifndef DFT_SANDBOX_H
#define DFT_SANDBOX_H

#include "ring.h"

/* How many the calling thread has. This makes only syscalls that the dynamic loader makes too. */
unsigned dft_count_filters(void);

/* Without any syscall, from the ring's reader, which `wake` wakes. Negative if it does not say. */
int dft_ask_for_filters(void (*wake)(const struct dft_writer *writer));

#endif
