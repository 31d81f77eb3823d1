/* Cleanup attributes, allocation and the clock. */
#pragma once

#include <dirent.h>
#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define NS_PER_MS 1000000ull
#define NS_PER_SECOND 1000000000ull

#define CLEANUP(function) __attribute__((cleanup(function)))
#define AUTO_FREE CLEANUP(free_pointer)
#define AUTO_CLOSE CLEANUP(close_fd)
#define AUTO_FCLOSE CLEANUP(close_stream)
#define AUTO_CLOSEDIR CLEANUP(close_folder)
#define AUTO_MESSAGE CLEANUP(dft_message_free)
#define PRINTF_LIKE(index) __attribute__((format(printf, index, index + 1)))

/* Holds the mutex to the end of the block. */
#define LOCKED(mutex) \
    CLEANUP(unlock)   \
    __attribute__((unused)) pthread_mutex_t *held_mutex = (pthread_mutex_lock(mutex), mutex)

/* For what another thread, or the kernel, writes meanwhile. */
#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)
#define INCREASE(place, amount) __atomic_add_fetch(&(place), amount, __ATOMIC_ACQ_REL)

static inline void free_pointer(void *pointer)
{
    free(*(void **)pointer);
}

static inline void close_fd(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

static inline void close_stream(FILE **stream)
{
    if (*stream)
        fclose(*stream);
}

static inline void close_folder(DIR **folder)
{
    if (*folder)
        closedir(*folder);
}

static inline void unlock(pthread_mutex_t **mutex)
{
    pthread_mutex_unlock(*mutex);
}

static inline void close_from(int first)
{
#if __GLIBC_PREREQ(2, 34)
    closefrom(first);
#else /* RHEL 8 */
    syscall(__NR_close_range, first, ~0u, 0);
#endif
}

static inline int take_fd(int *fd)
{
    int taken = *fd;

    *fd = -1;
    return taken;
}

/* Every table is bounded, so failing to allocate means that the machine is out of memory. */
static inline void *must(void *allocation)
{
    if (!allocation) {
        fputs("dftracerd: out of memory\n", stderr);
        abort();
    }
    return allocation;
}

#define NEW(type) ((type *)must(calloc(1, sizeof(type))))

static inline char *copy_string(const char *text)
{
    return must(strdup(text));
}

static inline bool equals(const char *a, const char *b)
{
    return a && strcmp(a, b) == 0;
}

static inline bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static inline bool ends_with(const char *text, const char *end)
{
    size_t length = strlen(text), end_length = strlen(end);

    return length >= end_length && strcmp(text + length - end_length, end) == 0;
}

static inline uint64_t clock_ns(clockid_t clock)
{
    struct timespec time;

    clock_gettime(clock, &time);
    return time.tv_sec * NS_PER_SECOND + time.tv_nsec;
}

/* The kernel programs' clock. */
static inline uint64_t now_ns(void)
{
    return clock_ns(CLOCK_MONOTONIC);
}

/* For wait_at_most. RHEL 8's libc has no pthread_cond_clockwait. */
static inline void condition_init(pthread_cond_t *condition)
{
    pthread_condattr_t attributes;

    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
}

static inline void wait_at_most(pthread_cond_t *condition, pthread_mutex_t *mutex, uint64_t ns)
{
    uint64_t end = now_ns() + ns;
    struct timespec deadline = {end / NS_PER_SECOND, end % NS_PER_SECOND};

    pthread_cond_timedwait(condition, mutex, &deadline);
}

/* Starts a detached thread. */
int start_thread(const char *name, void *(*function)(void *), void *argument);

char *format_string(const char *format, ...) PRINTF_LIKE(1);
