#include "store.h"

#include "lib/base/hash_table.h"
#include "locations.h"
#include "spool.h"
#include "summary_file.h"

#include <fcntl.h>
#include <libgen.h>
#include <sys/stat.h>

#define KEPT_OPEN 512 /* further files are opened for each write */

struct stored_file {
    uint64_t handle;
    int fd;
    off_t size;
    uint64_t events;
    unsigned suffix;
    UT_hash_handle hh;
    char stem[];
};

static struct stored_file *files;
static struct folder output = {.fd = -1}, spool_parent = {.fd = -1};
static struct folder *written_in = &output;
static int open_count;

static bool is_spooling(void)
{
    return written_in != &output;
}

/* Only creating a file tells: access() says yes to root in /proc, and knows no quota. */
static int try_creating(void)
{
    AUTO_FREE char *name = folder_draft_name();
    AUTO_CLOSE int fd = openat(output.fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    if (fd < 0)
        return -errno;
    unlinkat(output.fd, name, 0);
    return 0;
}

static int open_spool(const struct dft_message *request, const char *typed,
                      struct dft_message *settings, struct failure *failure)
{
    int result = locate_folder(request, typed, &spool_parent, failure)
                     ?: spool_open(&spool_parent, &output, &written_in, failure);

    if (!result)
        dft_message_add(settings, "spool_folder", written_in->path);
    return result;
}

int store_open(const struct dft_message *request, struct dft_message *settings,
               struct failure *failure)
{
    const char *spool = dft_message_get(settings, "spool");
    AUTO_FREE char *sibling = copy_string(dft_message_get(request, "recording_spool") ?: "");

    output.typed = copy_string(dft_message_get(settings, "typed_folder"));
    output.path = copy_string(dft_message_get(settings, "folder"));
    output.base = copy_string(dft_message_get(settings, "base"));
    output.extension = equals(dft_message_get(settings, "compress"), "1") ? ".pfw.gz" : ".pfw";
    /* A process may be in a container, or another user's, where the recording's spool is not. */
    if (!spool && *sibling && access(dirname(sibling), W_OK) == 0)
        spool = sibling;
    int result = folder_open(&output) ?: spool ? 0 : try_creating();

    if (result)
        return fail(failure, EACCES, CANNOT_WRITE_IN_FOLDER, output.path, strerror(-result));
    if (dft_message_get(settings, "summary"))
        summary_file_open(&output, request, settings);
    return spool ? open_spool(request, spool, settings, failure) : 0;
}

static int fail_on(struct failure *failure, const char *name, int error)
{
    return fail(failure, EIO, "cannot write %s/%s: %s; %s another %s", written_in->path, name,
                error == ENOENT ? "it, or its folder, has been removed" : strerror(error),
                is_lack_of_room(error) ? "free some room or choose" : "choose",
                is_spooling() ? "--spool" : "output");
}

static int create(uint64_t handle, const char *stem, struct failure *failure)
{
    char name[NAME_MAX + 1];
    unsigned suffix = 0;

    if (!*stem && !is_spooling())
        folder_rename_aside(&output);
    int fd = folder_create(written_in, stem, &suffix);

    if (fd < 0) {
        folder_compose(written_in, stem, suffix, name);
        fail_on(failure, name, -fd);
        return fd;
    }
    struct stored_file *file = must(malloc(sizeof(*file) + strlen(stem) + 1));

    *file = (struct stored_file){.handle = handle, .fd = fd, .suffix = suffix};
    strcpy(file->stem, stem);
    open_count++;
    TABLE_ADD(files, handle, file);
    return 0;
}

static int write_whole(struct stored_file *file, const struct addition *addition)
{
    for (size_t written = 0; written < addition->size;) {
        ssize_t count = pwrite(file->fd, addition->bytes + written, addition->size - written,
                               file->size + written);

        if (count < 0)
            return -errno;
        written += count;
    }
    /* NFS and BeeGFS report a failed write at a close. Hearing of it later would leave a hole. */
    return close(dup(file->fd)) ? -errno : 0;
}

static int write_or_undo(struct stored_file *file, const struct addition *addition)
{
    int result = write_whole(file, addition);
    struct stat status;

    /* What is left then ends on a whole member. */
    if (result)
        return ftruncate(file->fd, file->size) && errno == ESTALE ? -ENOENT : result;
    return fstat(file->fd, &status) == 0 && status.st_nlink == 0 ? -ENOENT : 0;
}

static int write_to(struct stored_file *file, const char *name, const struct addition *addition)
{
    if (file->fd < 0) {
        file->fd = openat(written_in->fd, name, O_WRONLY | O_NOFOLLOW | O_CLOEXEC);
        if (file->fd < 0)
            return -errno;
        open_count++;
    }
    int result = write_or_undo(file, addition);

    if (addition->last || result || open_count > KEPT_OPEN) {
        if (close(take_fd(&file->fd)) && !result)
            result = -errno;
        open_count--;
    }
    return result;
}

static void retire(struct stored_file *file, bool exists, struct dft_message *reply)
{
    if (exists && is_spooling())
        dft_message_addf(reply, "spooled", "%lu",
                         spool_add(file->stem, file->suffix, file->events));
    HASH_DEL(files, file);
    close_fd(&file->fd);
    free(file);
}

/* Returns whether the error is one that the sender will wait out, and tells it so. */
static bool waits_for_room(const struct addition *addition, int error, struct dft_message *reply)
{
    if (!addition->patient || !is_lack_of_room(error))
        return false;
    dft_message_add(reply, "no_room", "1");
    return true;
}

int store_append(uint64_t handle, const struct addition *addition, struct dft_message *reply,
                 struct failure *failure)
{
    char name[NAME_MAX + 1];
    struct stored_file *file;
    int result = addition->stem ? create(handle, addition->stem, failure) : 0;

    if (result) {
        waits_for_room(addition, -result, reply);
        return -EIO;
    }
    TABLE_FIND(files, handle, file);
    if (!file)
        return fail(failure, EIO, "trace file %lu was never created", handle);
    folder_compose(written_in, file->stem, file->suffix, name);
    result = write_to(file, name, addition);
    if (result) {
        if (waits_for_room(addition, -result, reply) && file->size)
            return fail_on(failure, name, -result);
        if (result == -ENOENT)
            dft_message_addf(reply, "lost", "%lu", file->events);
        else if (!file->size)
            unlinkat(written_in->fd, name, 0); /* readers take an empty file for a broken one */
        retire(file, file->size && result != -ENOENT, reply);
        return fail_on(failure, name, -result);
    }
    if (!file->size && !is_spooling()) {
        AUTO_FREE char *path = folder_path_of(&output, name);

        dft_message_add(reply, "trace", path);
    }
    file->size += addition->size;
    file->events += addition->events;
    if (addition->last)
        retire(file, true, reply);
    return 0;
}

int store_close(struct failure *failure)
{
    AUTO_MESSAGE struct dft_message unheard = {};

    spool_retry(&unheard);
    while (files || !spool_is_empty()) {
        if (files)
            retire(files, true, &unheard);
        spool_move_some(&unheard, failure);
        dft_message_free(&unheard);
    }
    return spool_close(failure);
}
