/* The unwinder process: becomes the user, then turns their processes' stacks into text. */
#include "main.h"

#include "demangle.h"
#include "lib/base/credentials.h"
#include "lib/protocol/agent_descriptors.h"
#include "merge.h"
#include "watchdog.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#define CHANNEL AGENT_SOCKET_FD
#define REQUEST_MAX (2 << 20)

_Static_assert(PYTHON_NOTE_MAX <= NOTE_MAX, "it is passed on whole");

struct image {
    struct memory memory;
    int memory_fd;
    uint64_t id;
    struct modules modules;
    struct python *python;
    UT_hash_handle hh;
};

static struct image *images;

static int answer(enum parcel_kind kind, const struct iovec *parts, size_t count)
{
    watchdog_blame(0);
    return parcel_send(CHANNEL, kind, parts, count, NULL);
}

/* Every process of this architecture has the same. */
static struct binary *own_vdso(void)
{
    static void *copy;
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);

    if (!header)
        return NULL;
    size_t size = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;

    copy = copy ?: memcpy(must(malloc(size)), header, size);
    return binary_from_bytes(copy, size);
}

/* Overlayfs may put its layer in the high bits of the number. */
static bool is_as_described(int fd, const struct file_answer *file)
{
    struct stat status;

    return fd >= 0 && !fstat(fd, &status) && (uint32_t)status.st_ino == (uint32_t)file->inode &&
           (!file->size || ((uint64_t)status.st_size == file->size &&
                            (uint64_t)status.st_mtime == file->modified_s));
}

struct binary *fetch_binary(const struct mapping *mapping)
{
    AUTO_PARCEL struct parcel parcel = NO_PARCEL;

    if (mapping->flags & MAPPING_IS_VDSO)
        return own_vdso();
    if (answer(PARCEL_NEED_FILE, &PART(mapping->id), 1) ||
        parcel_receive(CHANNEL, REQUEST_MAX, true, &parcel) || parcel.kind != PARCEL_FILE)
        _exit(EXIT_FAILURE);
    watchdog_blame(mapping->id);
    const struct file_answer *file = (const struct file_answer *)parcel.bytes;
    int root = parcel.fds[0], given = parcel.fds[1];

    if (given >= 0 && (file->is_certain || is_as_described(given, file)))
        return binary_open(given, root, file->path);
    /* The process has gone, but its file may be where it was. */
    AUTO_CLOSE int found = open_in_root(root, file->path);

    return is_as_described(found, file) ? binary_open(found, root, file->path) : NULL;
}

static bool read_memory(const struct memory *memory, uint64_t address, void *buffer, size_t size)
{
    const struct image *image = (const struct image *)memory;

    watchdog_blame(IN_MEMORY);
    return image->memory_fd >= 0 && address <= INT64_MAX &&
           pread(image->memory_fd, buffer, size, address) == (ssize_t)size;
}

static struct image *image_of(uint64_t id)
{
    struct image *image;

    TABLE_FIND(images, id, image);
    return image;
}

static void look_for_python(struct image *image, struct interpreter_answer *reply)
{
    AUTO_FREE struct module **list = must(calloc(image->modules.count + 1, sizeof(void *)));

    for (size_t i = 0; i < image->modules.count; i++)
        list[i] = &image->modules.all[i];
    image->python = python_discover(list, image->modules.count, &image->memory, reply->note);
    reply->news = image->python ? INTERPRETER_FOUND : INTERPRETER_UNCHANGED;
}

static int take_image(struct parcel *parcel)
{
    const struct image_request *request = (const struct image_request *)parcel->bytes;
    struct image *image = image_of(request->image), *parent = image_of(request->parent);
    struct interpreter_answer reply = {};

    if (!image) {
        image = NEW(struct image);
        *image = (struct image){.memory = {read_memory}, .memory_fd = -1, .id = request->image};
        TABLE_ADD(images, id, image);
        if (parent && parent->python && (image->python = python_fork(parent->python)))
            reply.news = INTERPRETER_INHERITED;
    }
    if (image->memory_fd < 0)
        image->memory_fd = take_fd(&parcel->fds[0]);
    modules_set(&image->modules, (const struct mapping *)(request + 1),
                (parcel->size - sizeof(*request)) / sizeof(struct mapping));
    if (!image->python)
        look_for_python(image, &reply);
    if (image->python)
        python_layout(image->python, &reply.layout);
    return answer(PARCEL_INTERPRETER, &PART(reply), 1);
}

static void forget(struct image *image)
{
    HASH_DEL(images, image);
    modules_set(&image->modules, NULL, 0);
    if (image->python)
        python_free(image->python);
    close_fd(&image->memory_fd);
    free(image);
}

/* Puts the answer at `out`, and returns its end. */
static char *unwind(struct image *image, const struct stack_request *request, bool is_live,
                    char *out)
{
    static struct native_stack native;
    static struct python_stack frames;
    const char *part = (const char *)(request + 1), *bytes = part + request->python_size;
    struct stack_copy copy =
        stack_copy_of(request->stack_start, bytes, (const char *)request + request->size - bytes,
                      request->missing_pages);
    bool is_cut;

    native.count = frames.count = frames.holder_tid = frames.holder_thread_pointer = 0;
    native.is_cut = true;
    frames.is_cut = frames.waits_for_gil = frames.is_misfit = false;
    if (image->python && is_live)
        python_read_thread(image->python, request->thread_pointer, request->futex, &image->memory,
                           &frames);
    else if (image->python)
        python_read_snapshot(image->python, part, request->python_size, &image->memory, &frames);
    if (request->has_registers)
        native_walk(&image->modules, request->mappings, registers_from(&request->registers),
                    is_live && !copy.size ? &image->memory : &copy.memory, &native);
    const char *text = merge_stacks(&native, image->python, &frames, &is_cut);
    struct stack_answer reply = {frames.holder_thread_pointer, frames.holder_tid, is_cut,
                                 frames.waits_for_gil,         frames.is_misfit,  0};

    size_t room = PADDED(strlen(text) + 1);

    return strncpy(mempcpy(out, &reply, sizeof(reply)), text, room) + room;
}

static int unwind_batch(struct image *image, const struct parcel *parcel)
{
    static char answers[ANSWERS_SIZE_MAX];
    char *out = answers;

    for (size_t at = 0, count = 0; at < parcel->size && count < BATCH_MAX; count++) {
        const struct stack_request *request = (const struct stack_request *)(parcel->bytes + at);

        out = unwind(image, request, parcel->kind == PARCEL_THREAD, out);
        at += PADDED(request->size);
    }
    return answer(PARCEL_STACK, &(struct iovec){answers, out - answers}, 1);
}

static int serve(struct parcel *parcel)
{
    if (parcel->kind == PARCEL_IMAGE)
        return take_image(parcel);
    struct image *image = image_of(*(const uint64_t *)parcel->bytes);

    if (!image)
        return -ESRCH;
    if (parcel->kind == PARCEL_SNAPSHOT || parcel->kind == PARCEL_THREAD)
        return unwind_batch(image, parcel);
    if (parcel->kind == PARCEL_FORGET)
        forget(image);
    else if (image->python)
        python_learn(image->python, parcel->bytes + sizeof(uint64_t),
                     parcel->size - sizeof(uint64_t));
    return 0;
}

static int begin(const struct parcel *parcel)
{
    struct start_request *request = (struct start_request *)parcel->bytes;
    const struct credentials user = {
        .uid = request->uid,
        .gid = request->gid,
        .group_count = (parcel->size - sizeof(*request)) / sizeof(gid_t),
        .groups = (gid_t *)(request + 1),
    };

    /* The daemon's priority is for keeping up with the rings. */
    if (getpriority(PRIO_PROCESS, 0) < 0)
        setpriority(PRIO_PROCESS, 0, 0);
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
    setrlimit(RLIMIT_DATA, &(struct rlimit){request->heap_max, request->heap_max});
#endif
    if (chdir("/") || become(&user) || !geteuid())
        return -EPERM;
    /* One that its user has stopped would not see its socket close. A change of ids undoes this. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    demangle_prepare();
    watchdog_start(CHANNEL, request->patience_ns);
    return 0;
}

int unwinder_main(void)
{
    struct parcel parcel = NO_PARCEL;
    sigset_t all;

    /* Signals meant for the daemon. The unwinder leaves when its socket closes. */
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    prctl(PR_SET_NAME, "dftracerd-stack");
    close_from(CHANNEL + 1);
    if (parcel_receive(CHANNEL, REQUEST_MAX, false, &parcel) || begin(&parcel))
        _exit(EXIT_FAILURE);
    while (!parcel_receive(CHANNEL, REQUEST_MAX, true, &parcel) && !serve(&parcel)) {
        watchdog_blame(0);
        binaries_trim();
    }
    _exit(0);
}
