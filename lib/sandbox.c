#include "sandbox.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ANSWER_PATIENCE_NS 500000000

/* Before Linux 5.9 there is only the mode, which then stands for the count. */
static void read_line(const char *line, unsigned *count)
{
    if (strncmp(line, "Seccomp:", 8) == 0 || strncmp(line, "Seccomp_filters:", 16) == 0)
        *count = strtoul(strchr(line, ':') + 1, NULL, 10);
}

/* With no stdio, since programs FINI in signal handlers. */
unsigned dft_count_filters(void)
{
    int fd = open("/proc/thread-self/status", O_RDONLY | O_CLOEXEC);
    char block[1024], line[32];
    unsigned count = 0;
    size_t length = 0;

    if (fd < 0)
        return 0;
    for (ssize_t size; (size = read(fd, block, sizeof(block))) > 0;) {
        for (const char *at = block; at < block + size; at++) {
            if (*at == '\n') {
                line[length] = '\0';
                read_line(line, &count);
                length = 0;
            } else if (length + 1 < sizeof(line)) {
                line[length++] = *at;
            }
        }
    }
    close(fd);
    return count;
}

int dft_ask_for_filters(void (*wake)(const struct dft_writer *writer))
{
    const struct dft_writer *writer = dft_listeners() & DFT_RING_IS_READ ? dft_ring_writer() : NULL;

    if (!writer)
        return -ENOENT;

    struct dft_ring *ring = writer->ring;
    uint32_t question = __atomic_add_fetch(&ring->question, 1, __ATOMIC_ACQ_REL);
    uint64_t deadline = dft_now_ns() + ANSWER_PATIENCE_NS;

    wake(writer);
    while ((int32_t)(DFT_LOAD(ring->answered) - question) < 0)
        if (!(dft_listeners() & DFT_RING_IS_READ) || dft_now_ns() > deadline)
            return -ETIMEDOUT;
    return DFT_LOAD(ring->filters);
}
