#include "ring.h"

#include "bpf/sizes.h"

#include <bpf/bpf.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

/* The data repeats after its end, so a record never wraps. One record's worth is enough. */
static size_t mapped_size(size_t size)
{
    return getpagesize() + size + (size < (128 << 10) ? size : 128 << 10);
}

int ring_create(struct ring *ring, size_t size)
{
    size_t page = getpagesize();

    *ring = (struct ring){.size = size};
    ring->fd = bpf_map_create(BPF_MAP_TYPE_RINGBUF, "dftracer_ring", 0, 0, size, NULL);
    if (ring->fd < 0)
        return ring->fd;
    ring->consumer = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_SHARED, ring->fd, 0);
    ring->producer = mmap(NULL, mapped_size(size), PROT_READ, MAP_SHARED, ring->fd, page);
    ring->data = (const char *)ring->producer + page;
    if (ring->consumer != MAP_FAILED && ring->producer != MAP_FAILED)
        return 0;
    ring_destroy(ring);
    return -ENOMEM;
}

void ring_destroy(struct ring *ring)
{
    if (ring->fd < 0)
        return;
    if (ring->size) {
        munmap(ring->consumer, getpagesize());
        munmap((void *)ring->producer, mapped_size(ring->size));
    }
    close_fd(&ring->fd);
}

static int table_fd;

static void create_table(void)
{
    AUTO_CLOSE int model = bpf_map_create(BPF_MAP_TYPE_RINGBUF, NULL, 0, 0, getpagesize(), NULL);
    LIBBPF_OPTS(bpf_map_create_opts, options, .inner_map_fd = model);

    table_fd = model < 0 ? model
                         : bpf_map_create(BPF_MAP_TYPE_ARRAY_OF_MAPS, "rings", sizeof(uint32_t),
                                          sizeof(uint32_t), SHARES_MAX * SHARE_SHARDS, &options);
}

int ring_table(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, create_table);
    return table_fd;
}

struct maker {
    pthread_t thread;
    struct ring *ring;
    uint32_t place;
    int result;
};

static void *make_ring(void *argument)
{
    struct maker *maker = argument;
    struct ring *ring = maker->ring;

    maker->result = ring_create(ring, ring->size)
                        ?: bpf_map_update_elem(ring_table(), &maker->place, &ring->fd, BPF_ANY);
    return NULL;
}

/* For a daemon that may not use eBPF: a ring of no size, which stays empty. */
static int make_hollow(struct ring *rings, unsigned count)
{
    static unsigned long position;

    for (unsigned i = 0; i < count; i++)
        rings[i] = (struct ring){
            .fd = eventfd(0, EFD_CLOEXEC), .consumer = &position, .producer = &position};
    return 0;
}

/* Entering a ring in the table waits for RCU, so each is made by a thread of its own. */
int rings_install(struct ring *rings, unsigned count, size_t size, uint32_t place)
{
    struct maker makers[SHARE_SHARDS];
    unsigned started = 0;
    int result = 0;

    if (ring_table() < 0)
        return make_hollow(rings, count);
    for (; started < count && !result; started += !result) {
        rings[started].size = size;
        makers[started] = (struct maker){.ring = &rings[started], .place = place + started};
        result = -pthread_create(&makers[started].thread, NULL, make_ring, &makers[started]);
    }
    for (unsigned i = 0; i < started; i++) {
        pthread_join(makers[i].thread, NULL);
        result = result ?: makers[i].result;
    }
    if (result)
        rings_remove(rings, started, place);
    return result;
}

void rings_remove(struct ring *rings, unsigned count, uint32_t place)
{
    for (unsigned i = 0; i < count; i++) {
        bpf_map_delete_elem(ring_table(), &(uint32_t){place + i});
        ring_destroy(&rings[i]);
    }
}

size_t ring_backlog(const struct ring *ring)
{
    return LOAD(*ring->producer) - *ring->consumer;
}

void ring_drain(struct ring *ring, void (*handle)(void *context, const void *record, size_t size),
                void *context)
{
    unsigned long position = *ring->consumer, published = position, end = LOAD(*ring->producer);

    while (position != end) {
        const char *record = ring->data + (position & (ring->size - 1));
        uint32_t word = LOAD(*(const uint32_t *)record);
        uint32_t size = word & ~(BPF_RINGBUF_BUSY_BIT | BPF_RINGBUF_DISCARD_BIT);

        if (word & BPF_RINGBUF_BUSY_BIT) {
            sched_yield(); /* a program is filling it in */
            continue;
        }
        __builtin_prefetch(record + 512);
        if (!(word & BPF_RINGBUF_DISCARD_BIT))
            handle(context, record + BPF_RINGBUF_HDR_SZ, size);
        position += (BPF_RINGBUF_HDR_SZ + size + 7) & ~7ul;
        if (position - published >= ring->size / 64)
            STORE(*ring->consumer, published = position);
    }
    STORE(*ring->consumer, position);
}
