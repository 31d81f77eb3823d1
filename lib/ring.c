#include "ring.h"

#include "thread_sanitizer.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

#if DFT_THREADS_ARE_IN_LIBC
#include <sys/single_threaded.h>
#endif

#define CHILD_PATIENCE_NS 20000000 /* nothing is lost past it, since the probe serves meanwhile */
#define READER_PATIENCE_NS 1000000000

struct dft_ring *dft_ring;
struct dft_fork_page dft_fork_page;
__thread struct dft_writer dft_own_writer;

static const void *own_probe;
static void (*begin_child)(uint32_t parents_listeners);
static uint32_t listeners_at_fork;
static uint32_t last_generation;
static bool notices_clones;
static __thread struct {
    uint32_t stale, actual;
} cloned_tid; /* after a raw clone, libc still has the parent's */

static uint32_t own_tid(void)
{
    uint32_t tid = dft_tid_of(pthread_self());

    return tid == cloned_tid.stale ? cloned_tid.actual : tid;
}

static void begin_generation(void)
{
    DFT_STORE(dft_ring_generation, ++last_generation);
}

static uint32_t own_pid(void)
{
#if DFT_THREADS_ARE_IN_LIBC
    if (__libc_single_threaded)
        return own_tid();
#endif
    return getpid();
}

static bool map_ring(void *place, int fd, uint32_t pid, uint32_t listeners)
{
    int saved_errno = errno;
    int flags = MAP_SHARED | MAP_NORESERVE | (fd < 0 ? MAP_ANONYMOUS : 0) | (place ? MAP_FIXED : 0);
    struct dft_ring *ring = mmap(place, sizeof(*ring), PROT_READ | PROT_WRITE, flags, fd, 0);

    errno = saved_errno;
    if (ring == MAP_FAILED)
        return false;
    dft_share_among_threads(ring, sizeof(*ring));
    ring->probe = (uintptr_t)own_probe;
    ring->listeners = listeners;
    memcpy(ring->magic, DFT_RING_MAGIC, sizeof(ring->magic));
    DFT_STORE(ring->pid, pid);
    DFT_STORE(dft_ring, ring);
    begin_generation();
    return true;
}

/* By the time that the child runs, its parent may have ended, and its ring have no reader. */
static void before_fork(void)
{
    DFT_STORE(listeners_at_fork, dft_listeners());
}

static void after_fork(void)
{
    begin_child(listeners_at_fork | dft_listeners());
}

void dft_ring_make(const void *probe, void (*on_fork)(uint32_t parents_listeners))
{
    own_probe = probe;
    begin_child = on_fork;
    begin_generation();
    map_ring(NULL, -1, own_pid(), 0);
    pthread_atfork(before_fork, NULL, after_fork);
}

void dft_ring_notice_clones(void)
{
    notices_clones = madvise(&dft_fork_page, sizeof(dft_fork_page), MADV_WIPEONFORK) == 0;
}

void dft_ring_renew(uint32_t listeners)
{
    struct dft_ring *parents = dft_ring;

    dft_ring = NULL;
    begin_generation();
    if (parents)
        map_ring(parents, -1, own_tid(), listeners);
}

/* Growing a file past the limit raises SIGXFSZ. */
static bool may_make_file(void)
{
    struct rlimit limit;

    return getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur >= sizeof(struct dft_ring);
}

int dft_ring_renew_as_file(void)
{
    if (!may_make_file())
        return -EFBIG;

    int fd = memfd_create(DFT_RING_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0)
        return -errno;

    /* A thread may be in the middle of a record in the old one, so two places take turns. */
    static struct dft_ring *retired;
    struct dft_ring *old = dft_ring;
    bool is_in_use = old && DFT_LOAD(old->threads);

    if (ftruncate(fd, sizeof(struct dft_ring)) == 0 &&
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0 &&
        map_ring(is_in_use ? retired : old, fd, getpid(), 0)) {
        retired = is_in_use ? old : retired;
        return fd;
    }
    close(fd);
    return -ENOMEM;
}

void dft_ring_drop_if_unused(void)
{
    struct dft_ring *ring = dft_ring;

    if (!ring || DFT_LOAD(ring->threads))
        return;
    dft_ring = NULL;
    munmap(ring, sizeof(*ring));
}

void dft_ring_expect_reader(uint32_t listeners)
{
    uint32_t unread = dft_listeners() & DFT_PROBE_ALWAYS;

    if (dft_ring)
        __atomic_compare_exchange_n(&dft_ring->listeners, &unread, unread | listeners, false,
                                    __ATOMIC_ACQ_REL, __ATOMIC_RELAXED);
}

/* Sleeping would take a syscall. */
void dft_ring_await_reader(void)
{
    uint64_t deadline =
        dft_now_ns() +
        (dft_listeners() & DFT_PROBE_UNTIL_READ ? CHILD_PATIENCE_NS : READER_PATIENCE_NS);

    while (dft_listeners() & DFT_READER_IS_AWAITED)
        if (dft_now_ns() > deadline)
            __atomic_and_fetch(&dft_ring->listeners, ~DFT_READER_IS_AWAITED, __ATOMIC_ACQ_REL);
}

/* No syscall is made where libc shows that it has seen the fork. */
static void note_clone(const struct dft_writer *writer)
{
    if (writer->tid && writer->tid != own_tid())
        return;
    cloned_tid.stale = dft_tid_of(pthread_self());
    cloned_tid.actual = syscall(SYS_gettid);
}

struct dft_writer *dft_take_lane(struct dft_writer *writer)
{
    /* Neither _Fork nor a raw clone runs handlers. A signal handler may just have taken a lane. */
    if (!DFT_LOAD(dft_ring_generation)) {
        note_clone(writer);
        begin_child(dft_listeners());
    } else if (DFT_LOAD(writer->generation) == dft_ring_generation && writer->tid != own_tid()) {
        begin_child(dft_listeners());
    }

    uint32_t tid = own_tid();
    uint32_t generation = DFT_LOAD(dft_ring_generation);
    struct dft_ring *ring = DFT_LOAD(dft_ring);
    if (!ring)
        return NULL;

    uint32_t number = __atomic_fetch_add(&ring->threads, 1, __ATOMIC_ACQ_REL);
    writer->ring = ring;
    writer->lane =
        number < DFT_LANES ? number : DFT_LONE_LANES + number % (DFT_LANES - DFT_LONE_LANES);
    writer->reading = 0;
    writer->distrusts_slots = false;
    writer->notices_clones = notices_clones;
    memset(writer->models, 0xff, sizeof(writer->models));
    writer->self = pthread_self();
    writer->tid = tid;
    DFT_STORE(writer->generation, generation); /* last, for a signal handler's sake */
    return writer;
}
