/* A program's ThreadSanitizer sees this library's calls of memcpy, but not its atomics. */
#ifndef DFT_THREAD_SANITIZER_H
#define DFT_THREAD_SANITIZER_H

#include <stddef.h>

void AnnotateBenignRaceSized(const char *file, int line, const volatile void *memory, size_t size,
                             const char *description) __attribute__((weak));

/* Keeps it from reporting races in memory that passes from thread to thread. */
static inline void dft_share_among_threads(const void *memory, size_t size)
{
    if (AnnotateBenignRaceSized)
        AnnotateBenignRaceSized("", 0, memory, size, "libdftracer");
}

#endif
