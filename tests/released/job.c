/* A little of everything that a trace can hold. `job READS` adds reads, between two lines of stdin.
 */
#include <dftracer/dftracer.h>

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define BLOCK 4096
#define BLOCKS 8

static char block[BLOCK];

static void require(int condition)
{
    if (!condition) {
        perror("job");
        exit(1);
    }
}

static void write_samples(int fd)
{
    DFTRACER_C_FUNCTION_START();
    DFTRACER_C_FUNCTION_UPDATE_INT("blocks", BLOCKS);
    DFTRACER_C_FUNCTION_UPDATE_STR("kind", "zeros");
    for (int i = 0; i < BLOCKS; i++)
        require(write(fd, block, BLOCK) == BLOCK);
    require(fsync(fd) == 0);
    DFTRACER_C_FUNCTION_END();
}

static void read_samples(int fd)
{
    DFTRACER_C_FUNCTION_START();
    for (off_t i = 0; i < BLOCKS; i++)
        require(pread(fd, block, BLOCK, i * BLOCK) == BLOCK);
    volatile char *mapped = mmap(NULL, BLOCK, PROT_READ, MAP_SHARED, fd, 0);

    require(mapped != MAP_FAILED && mapped[0] == 0);
    DFTRACER_C_FUNCTION_END();
}

static void write_log(void)
{
    FILE *log = fopen("data/log.part", "w");

    require(log && fwrite(block, 10, 10, log) == 10 && fclose(log) == 0);
    require(rename("data/log.part", "data/log") == 0);
}

static void wait_for_a_line(void)
{
    char line = '\n';

    require(write(STDOUT_FILENO, &line, 1) == 1 && read(STDIN_FILENO, &line, 1) == 1);
}

int main(int argc, char **argv)
{
    DFTRACER_C_INIT(NULL, NULL, NULL);
    DFTRACER_C_METADATA(meta, "model", "tiny");
    if (argc > 1)
        wait_for_a_line();
    int fd = open("data/samples", O_RDWR | O_CREAT | O_TRUNC, 0644);

    require(fd >= 0 && open("data/missing", O_RDONLY) < 0);
    DFTRACER_C_REGION_START(epoch);
    write_samples(fd);
    read_samples(fd);
    write_log();
    DFTRACER_C_REGION_END(epoch);
    if (argc > 1) {
        for (long left = strtol(argv[1], NULL, 10); left > 0; left--)
            require(pread(fd, block, 1, 0) == 1);
        wait_for_a_line();
    }
    require(close(fd) == 0);
    DFTRACER_C_FINI();
    return 0;
}
