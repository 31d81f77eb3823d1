/* Sends bad records, between two good regions. Usage: garbage SEED COUNT futex|probe */
#include "lib/probe.h"

#include <dftracer/dftracer.h>

#include <linux/futex.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SPACE (128 << 10)

static bool by_probe;

static void fire(const void *record)
{
    if (by_probe)
        ((void (*)(const void *))dft_probe_address())(record);
    else
        syscall(SYS_futex, record, FUTEX_WAKE_PRIVATE, DFTRACER_PROBE_WAKE);
}

static void good_region(const char *name)
{
    finalize_region(initialize_region(name, "good", DF_DATA_EVENT));
}

/* A valid record with a few of its bytes changed gets further than noise does. */
static void fire_mutant(char *space, uint32_t sequence)
{
    static const char body[] = "name\0cat\0\1\0int\0"
                               "12345678\2\0real\0"
                               "12345678\3\0text\0\"quoted\"\n";
    struct dftracer_probe_record record = {
        .version = DFTRACER_PROBE_VERSION,
        .kind = 1 + rand() % 4,
        .size = sizeof(record) + sizeof(body),
        .start_ns = dft_now_ns(),
        .end_ns = dft_now_ns(),
        .sequence = sequence,
    };

    memcpy(mempcpy(space, &record, sizeof(record)), body, sizeof(body));
    for (int changes = 1 + rand() % 4; changes; changes--)
        space[rand() % record.size] = rand() % 3 ? rand() : 0;
    fire(space);
}

static void fire_good_record_before(char *end)
{
    static const char body[] = "last bytes\0good";
    struct dftracer_probe_record record = {
        .version = DFTRACER_PROBE_VERSION,
        .kind = DFTRACER_PROBE_REGION,
        .size = sizeof(record) + sizeof(body),
        .start_ns = dft_now_ns(),
        .end_ns = dft_now_ns(),
    };

    memcpy(mempcpy(end - record.size, &record, sizeof(record)), body, sizeof(body));
    fire(end - record.size);
}

int main(int argc, char **argv)
{
    char *space = mmap(NULL, SPACE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (argc != 4 || space == MAP_FAILED || mprotect(space + SPACE / 2, SPACE / 2, PROT_NONE) != 0)
        return 2;
    by_probe = strcmp(argv[3], "probe") == 0;
    srand(atoi(argv[1]));
    good_region("before");
    fire_good_record_before(space + SPACE / 2);
    fire(NULL);
    fire((void *)-1);
    fire(space + SPACE / 2);
    fire(space + SPACE / 2 - 8);
    for (int i = 0; i < SPACE / 2; i++)
        space[i] = rand();
    for (int i = atoi(argv[2]); i > 0; i--) {
        fire(space + rand() % (SPACE / 2));
        fire_mutant(space + rand() % (SPACE / 2 - 128), i);
    }
    good_region("after");
    return 0;
}
