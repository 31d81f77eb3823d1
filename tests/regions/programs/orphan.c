/* Forks and ends. Its child runs only after a line of input, and marks one region at once. */
#include <dftracer/dftracer.h>

#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static void pause_for_test(void)
{
    dprintf(STDOUT_FILENO, "paused %d\n", getpid());
    getchar();
}

static void precede_library(void)
{
    pthread_atfork(NULL, NULL, pause_for_test);
}

static void (*first)(void) __attribute__((section(".preinit_array"), used)) = precede_library;

int main(void)
{
    DFTRACER_C_REGION_START(parent);
    DFTRACER_C_REGION_END(parent);
    if (fork() == 0) {
        DFTRACER_C_REGION_START(orphaned);
        DFTRACER_C_REGION_END(orphaned);
    }
    _exit(0);
}
