/*
 * Does what each argument says, below main, outer, middle and inner. Each ends in a nap, unless it
 * says otherwise. "NAME" in a comment marks a line for the tests.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noinline, used)) static
#define CHECK(condition) ((condition) ? (void)0 : (perror(#condition), exit(1)))

static char **rest;

FRAME void nap(void)
{
    struct rusage before, after;

    /* If it is preempted on the way, its time may be up before it has slept. */
    getrusage(RUSAGE_THREAD, &before);
    do
        nanosleep(&(struct timespec){0, 8000000}, NULL); /* "nap" */
    while (!getrusage(RUSAGE_THREAD, &after) && after.ru_nvcsw == before.ru_nvcsw);
}

static inline __attribute__((always_inline)) void inlined(void)
{
    nap(); /* "inlined" */
}

FRAME void host(void)
{
    inlined(); /* "host" */
}

static double cpu_seconds(void)
{
    struct timespec time;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

FRAME void spin(void)
{
    for (double end = cpu_seconds() + 0.4; cpu_seconds() < end;)
        for (volatile int i = 0; i < 1000000; i++)
            ;
}

FRAME void ask_the_time(void)
{
    struct timespec time;

    for (double end = cpu_seconds() + 0.1; cpu_seconds() < end;)
        for (int i = 0; i < 10000; i++)
            clock_gettime(CLOCK_MONOTONIC, &time);
}

FRAME void *in_thread(void *unused)
{
    nap();
    return unused;
}

FRAME void in_handler(int signal __attribute__((unused)))
{
    nap();
}

/* One write of many milliseconds, and many of a few microseconds. */
FRAME void save(void)
{
    size_t size = 64 << 20;
    char *bytes = calloc(1, size);
    int fd = open("data/saved", O_WRONLY | O_CREAT, 0600);

    CHECK(write(fd, bytes, size) == (ssize_t)size);
    for (int i = 0; i < 1000; i++)
        CHECK(pwrite(fd, bytes, 1, 0) == 1);
    free(bytes);
}

FRAME void in_child(void)
{
    nap();
    _exit(0);
}

FRAME void await_line(void)
{
    char byte;

    CHECK(write(1, "\n", 1) == 1 && read(0, &byte, 1) == 1);
}

/* Its middle pages have never been touched. */
FRAME void with_buffer(size_t size)
{
    volatile char buffer[size];

    buffer[0] = 0;
    nap();
    (void)buffer[0];
}

FRAME void recurse(int depth) /* NOLINT(*recursion) */
{
    if (depth)
        recurse(depth - 1);
    else
        nap();
    asm volatile("");
}

/* Its return address is code, but no call leads there. */
FRAME void corrupt(void)
{
    void *volatile *slot = (void **)__builtin_frame_address(0) + 1, *saved = *slot;

    *slot = (char *)spin + 1;
    nap();
    *slot = saved;
}

/* Its frame is said to be its own caller's. */
FRAME void looped(void)
{
    void *volatile *frame = __builtin_frame_address(0), *saved = *frame;

    *frame = (void *)frame;
    nap();
    *frame = saved;
}

FRAME void endless(void)
{
    volatile char buffer[(uintptr_t)rest % 8 + 1]; /* so that it is found by its frame pointer */

    buffer[0] = 0;
    looped();
    (void)buffer[0];
}

/* As a library does that hooks a function of libc's. */
FRAME void patch(void)
{
    size_t size = getpagesize();
    void *page = (void *)((uintptr_t)getppid & -size);

    CHECK(!mprotect(page, size, PROT_READ | PROT_WRITE | PROT_EXEC));
    CHECK(!mprotect(page, size, PROT_READ | PROT_EXEC));
    nap();
}

#ifndef STATIC
static void *plugin;

/* Prints where it is. */
FRAME void load(const char *path)
{
    if (plugin)
        dlclose(plugin);
    CHECK((plugin = dlopen(path, RTLD_NOW)));
    fprintf(stderr, "%p\n", dlsym(plugin, "run"));
}

FRAME void call_plugin(void (*callback)(void))
{
    ((void (*)(void (*)(void)))dlsym(plugin, "run"))(callback);
}
#endif

#define IS(name) (strcmp(word, name) == 0)

FRAME void inner(const char *word)
{
    pthread_t thread;

    if (IS("nap"))
        nap(); /* "inner" */
    else if (IS("inline"))
        host();
    else if (IS("spin"))
        spin();
    else if (IS("time"))
        ask_the_time();
    else if (IS("thread"))
        CHECK(!pthread_create(&thread, NULL, in_thread, NULL) && !pthread_join(thread, NULL));
    else if (IS("signal"))
        CHECK(!sigaction(SIGUSR1, &(struct sigaction){.sa_handler = in_handler}, NULL) &&
              !raise(SIGUSR1));
    else if (IS("save"))
        save();
    else if (IS("fork"))
        fork() ? (void)wait(NULL) : in_child();
    else if (IS("exec"))
        CHECK(!execv(*rest, rest));
    else if (IS("line"))
        await_line();
    else if (IS("buffer"))
        with_buffer(strtoul(*rest++, NULL, 10));
    else if (IS("deep"))
        recurse(100000);
    else if (IS("corrupt"))
        corrupt();
    else if (IS("endless"))
        endless();
    else if (IS("patch"))
        patch();
    else if (IS("secret"))
        CHECK(!prctl(PR_SET_DUMPABLE, 0));
#ifndef STATIC
    else if (IS("load"))
        load(*rest++);
    else if (IS("plugin"))
        call_plugin(nap);
    else if (IS("plugin-line"))
        call_plugin(await_line);
#endif
    else
        abort();
}

FRAME void middle(const char *word)
{
    inner(word); /* "middle" */
}

FRAME void outer(const char *word)
{
    middle(word); /* "outer" */
}

int main(int argc __attribute__((unused)), char **argv)
{
    for (rest = argv + 1; *rest;)
        outer(*rest++); /* "main" */
    return 0;
}
