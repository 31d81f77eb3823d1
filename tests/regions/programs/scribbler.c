/* Spoils its region ring between two regions, and pauses. Usage: scribbler noise|shrink SEED */
#include "lib/ring.h"

#include <dftracer/dftracer.h>

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void region(const char *name)
{
    finalize_region(initialize_region(name, "good", DF_DATA_EVENT));
}

static void fill_with_noise(void *memory, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((char *)memory)[i] = rand() % 4 ? rand() % 64 : rand();
}

static int shrink(void)
{
    char path[64];

    snprintf(path, sizeof(path), "/proc/self/map_files/%lx-%lx", (long)dft_ring,
             (long)(dft_ring + 1));
    return truncate(path, 0);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    srand(atoi(argv[2]));
    region("before");
    DFTRACER_C_INIT_NO_BIND(NULL, NULL, NULL); /* by which time that has been read */
    printf("paused %d\n", getpid());
    fflush(stdout);
    getchar();
    if (strcmp(argv[1], "shrink") == 0 && shrink() != 0)
        return 3;
    for (int round = 0; strcmp(argv[1], "noise") == 0 && round < 20; round++) {
        fill_with_noise(dft_ring->chunks[rand() % DFT_CHUNKS], DFT_CHUNK_SIZE);
        fill_with_noise(dft_ring->slots, DFT_CHUNK_SIZE);
        fill_with_noise(&dft_ring->question, dft_ring->unused - (char *)&dft_ring->question);
        usleep(5000);
    }
    _exit(0);
}
