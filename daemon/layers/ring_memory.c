#include "ring_memory.h"

#include "lib/base/proc.h"

#include <fcntl.h>
#include <signal.h>
#include <stddef.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#define CANDIDATES_MAX 64

static dev_t shared_memory_device;
static __thread struct dft_ring *volatile guarded;

static void replace_guarded(int number, siginfo_t *fault, void *context)
{
    struct dft_ring *ring = guarded;

    (void)context;
    if (!ring || (uintptr_t)fault->si_addr - (uintptr_t)ring >= sizeof(*ring) ||
        mmap(ring, sizeof(*ring), PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0) == MAP_FAILED) {
        signal(number, SIG_DFL);
        raise(number);
    }
}

static void prepare(void)
{
    AUTO_CLOSE int sample = memfd_create(DFT_RING_NAME, MFD_CLOEXEC);
    struct stat status = {};

    fstat(sample, &status);
    shared_memory_device = status.st_dev;
    sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = replace_guarded, .sa_flags = SA_SIGINFO},
              NULL);
}

struct dft_ring *ring_guard(struct dft_ring *ring)
{
    struct dft_ring *before = guarded;

    guarded = ring;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    return before;
}

void ring_unguard(struct dft_ring **before)
{
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    guarded = *before;
}

/* Looked at before it is opened: the name may by now lead to a device, or a mount that hangs. */
static int open_shared_memory(int proc, const char *name, ino_t inode)
{
    AUTO_CLOSE int handle = openat(proc, name, O_PATH | O_CLOEXEC);
    struct statx status;
    char path[32];

    if (handle < 0 ||
        statx(handle, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO | STATX_SIZE, &status) ||
        makedev(status.stx_dev_major, status.stx_dev_minor) != shared_memory_device ||
        status.stx_ino != inode || status.stx_size != sizeof(struct dft_ring))
        return -ENOENT;
    snprintf(path, sizeof(path), "/proc/self/fd/%d", handle);
    return open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
}

/* Other shared memory of that size is never written to. */
static bool is_own_ring(struct ring_file *file, pid_t own_pid)
{
    struct {
        char magic[sizeof(DFT_RING_MAGIC)];
        uint64_t probe;
        uint32_t pid;
    } head;

    _Static_assert(offsetof(typeof(head), pid) == offsetof(struct dft_ring, pid),
                   "the ring's head");
    if (pread(file->fd, &head, sizeof(head), 0) != sizeof(head))
        return false;
    file->probe = head.probe;
    return !memcmp(head.magic, DFT_RING_MAGIC, sizeof(head.magic)) && head.pid == (uint32_t)own_pid;
}

/* Gives the name under /proc/PID of the next mapping that may be a ring. */
static bool next_candidate(FILE *maps, char name[64], ino_t *inode)
{
    AUTO_FREE char *line = NULL;
    size_t capacity = 0;

    while (maps && getline(&line, &capacity, maps) > 0) {
        char *rest;
        uint64_t start = strtoull(line, &rest, 16), end = strtoull(rest + 1, &rest, 16);
        unsigned major, minor;

        if (end - start == sizeof(struct dft_ring) &&
            sscanf(rest, " rw-s %*x %x:%x %lu", &major, &minor, inode) == 3 &&
            makedev(major, minor) == shared_memory_device) {
            snprintf(name, 64, "map_files/%lx-%lx", start, end);
            return true;
        }
    }
    return false;
}

void ring_files_open(struct ring_files *rings, int proc, pid_t own_pid, int given)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    AUTO_FCLOSE FILE *maps = proc_fopen(proc, "maps");
    struct ring_file file = {};
    char name[64];

    pthread_once(&once, prepare);
    rings->count = 0;
    for (int i = 0;
         i < CANDIDATES_MAX && rings->count < RINGS_MAX && next_candidate(maps, name, &file.inode);
         i++) {
        if ((file.fd = open_shared_memory(proc, name, file.inode)) < 0 && given >= 0) {
            snprintf(name, sizeof(name), "fd/%d", given);
            file.fd = open_shared_memory(proc, name, file.inode);
        }
        if (file.fd < 0 || is_own_ring(&file, own_pid))
            rings->files[rings->count++] = file;
        else
            close_fd(&file.fd);
    }
}

void ring_files_close(struct ring_files *rings)
{
    for (size_t i = 0; i < rings->count; i++)
        close_fd(&rings->files[i].fd);
}

struct dft_ring *ring_map(const struct ring_file *file)
{
    void *ring =
        mmap(NULL, sizeof(struct dft_ring), PROT_READ | PROT_WRITE, MAP_SHARED, file->fd, 0);

    if (ring == MAP_FAILED)
        return NULL;
    madvise(ring, sizeof(struct dft_ring), MADV_DONTDUMP);
    return ring;
}

void ring_unmap(struct dft_ring *ring)
{
    munmap(ring, sizeof(*ring));
}

/* The mapping keeps the file open, and so the lock, and a daemon that is killed lets go. */
bool ring_claim(const struct ring_file *file)
{
    return flock(file->fd, LOCK_EX | LOCK_NB) == 0;
}
