#include "thread_sample.h"

#include <linux/perf_event.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#define PERIOD_NS 50000
#define STACK_SIZE (60 << 10) /* a sample's size has 16 bits */
#define RING_SIZE (64 << 10)

/* perf lists registers in its own order. These are their places in struct pt_regs. */
#ifdef __x86_64__
#define REGISTER_MASK 0xff01ffull
#define REGISTER_COUNT 17
#define WORD_OF(i) ((const uint8_t[]){10, 5, 11, 12, 13, 14, 4, 19, 16, 9, 8, 7, 6, 3, 2, 1, 0}[i])
#else
#define REGISTER_MASK ((1ull << 33) - 1)
#define REGISTER_COUNT 33
#define WORD_OF(i) (i)
#endif

struct sample_record {
    struct perf_event_header header;
    uint64_t abi, registers[REGISTER_COUNT];
    uint64_t size;
    char stack[STACK_SIZE];
    uint64_t copied;
};

static size_t mapped_size(void)
{
    return getpagesize() + RING_SIZE;
}

/* It is not inherited, which could make the job's fork fail, and it fires once. */
void thread_sample_order(struct thread_sample *sample, pid_t tid)
{
    struct perf_event_attr event = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof(event),
        .config = PERF_COUNT_SW_TASK_CLOCK,
        .sample_period = PERIOD_NS,
        .sample_type = PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
        .sample_regs_user = REGISTER_MASK,
        .sample_stack_user = STACK_SIZE,
        .wakeup_events = 1,
        .disabled = 1,
    };
    AUTO_CLOSE int fd = syscall(SYS_perf_event_open, &event, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
    /* Writable, so that no later sample overwrites the first. */
    void *ring =
        fd < 0 ? MAP_FAILED : mmap(NULL, mapped_size(), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    *sample = (struct thread_sample){.event = -1};
    if (ring == MAP_FAILED)
        return;
    *sample = (struct thread_sample){.event = take_fd(&fd), .ring = ring};
    ioctl(sample->event, PERF_EVENT_IOC_REFRESH, 1);
}

bool thread_sample_collect(struct thread_sample *sample, uint64_t deadline_ns)
{
    const struct perf_event_mmap_page *page = sample->ring;
    uint64_t time_ns = now_ns();

    if (!page)
        return false;
    if (!LOAD(page->data_head) && time_ns < deadline_ns)
        poll(&(struct pollfd){sample->event, POLLIN, 0}, 1,
             (deadline_ns - time_ns) / NS_PER_MS + 1);
    const char *data = (const char *)page + getpagesize(), *end = data + LOAD(page->data_head);
    const struct sample_record *record = (const void *)data;

    /* Past any notice that sampling was throttled. */
    while (data < end && record->header.type != PERF_RECORD_SAMPLE && record->header.size)
        record = (const void *)(data += record->header.size);
    if (data + sizeof(*record) > end || record->header.size != sizeof(*record) ||
        record->abi != PERF_SAMPLE_REGS_ABI_64 || !record->copied || record->copied > STACK_SIZE)
        return false;
    for (int i = 0; i < REGISTER_COUNT; i++)
        sample->registers.words[WORD_OF(i)] = record->registers[i];
    sample->stack = record->stack;
    sample->stack_start = sample->registers.words[STACK_POINTER_WORD];
    sample->stack_size = record->copied;
    return true;
}

void thread_sample_free(struct thread_sample *sample)
{
    if (!sample->ring)
        return;
    munmap(sample->ring, mapped_size());
    close_fd(&sample->event);
    sample->ring = NULL;
}
