#include "spool.h"

#include <fcntl.h>
#include <sys/random.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <utlist.h>

#define STEP (4 << 20) /* small, since the daemon gives up on a step that takes 20 s */

struct spooled_file {
    struct spooled_file *prev, *next;
    uint64_t events;
    unsigned suffix;
    char stem[];
};

static struct folder spool = {.fd = -1}, *destination;
static struct spooled_file *queue, *set_aside;
static bool is_last_try;
static uint64_t added, moved, kept;
static int last_error;
static char host[HOST_NAME_MAX + 1];
/* The note and the draft are in the destination, and the folder in the spool's parent. */
static char *note_name, *draft_name, *folder_name;
static int parent_fd = -1, source_fd = -1, draft_fd = -1;

/* Others may write in the parent, so the name is unguessable and only the descriptor is used. */
static int make_private_folder(void)
{
    struct stat status;

    if (mkdirat(parent_fd, folder_name, 0700))
        return -errno;
    spool.fd = openat(parent_fd, folder_name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (spool.fd < 0 || fstat(spool.fd, &status))
        return -errno;
    return status.st_uid == geteuid() && !(status.st_mode & 077) ? 0 : -EPERM;
}

/* It outlasts the daemon and the node, and is where the user will look. */
static int leave_note(void)
{
    int fd = openat(destination->fd, note_name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);

    if (fd < 0)
        return -errno;
    int result = dprintf(fd,
                         "Traces that belong in this folder are spooled in\n%s:%s\n"
                         "If their recording has ended, copy them from there.\n",
                         host, spool.path) < 0
                     ? -errno
                     : 0;

    return close(fd) ? -errno : result;
}

int spool_open(struct folder *parent, struct folder *output, struct folder **opened,
               struct failure *failure)
{
    uint64_t tag = now_ns();

    TEMP_FAILURE_RETRY(getrandom(&tag, sizeof(tag), 0));
    gethostname(host, sizeof(host) - 1);
    destination = output;
    folder_name = format_string("dftracer-spool-%016lx", tag);
    note_name = format_string("%s.txt", folder_name);
    draft_name = format_string(".%s.part", folder_name);
    spool.path = folder_path_of(parent, folder_name);
    spool.base = output->base;
    spool.extension = output->extension;
    int result = folder_open(parent);

    parent_fd = parent->fd;
    if (result || (result = make_private_folder()))
        return fail(failure, EACCES, "cannot spool traces in %s: %s; choose another --spool",
                    parent->path, strerror(-result));
    *opened = &spool;
    if ((result = leave_note()))
        return fail(failure, EACCES, CANNOT_WRITE_IN_FOLDER, output->path, strerror(-result));
    return 0;
}

uint64_t spool_add(const char *stem, unsigned suffix, uint64_t events)
{
    struct spooled_file *file = must(malloc(sizeof(*file) + strlen(stem) + 1));

    *file = (struct spooled_file){.events = events, .suffix = suffix};
    strcpy(file->stem, stem);
    DL_APPEND(queue, file);
    return ++added;
}

bool spool_is_empty(void)
{
    return !queue;
}

/* A new file even on the same disk, so that it has the destination's group, ACL and striping. */
static int create_draft(void)
{
    unlinkat(destination->fd, draft_name, 0);
    draft_fd = openat(destination->fd, draft_name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    return draft_fd < 0 ? -errno : 0;
}

/* Returns whether more is left, or a negative errno. */
static int copy_step(void)
{
    ssize_t count = 1;

    /* A job may well begin by clearing its output folder. */
    if (draft_fd < 0 && create_draft()) {
        int result = folder_open(destination) ?: create_draft();

        if (result)
            return result;
    }
    for (size_t left = STEP; left && count > 0; left -= count)
        count = sendfile(draft_fd, source_fd, NULL, left);
    /* A shared file system may report a failed write no sooner. */
    if (count < 0 || fdatasync(draft_fd) || (!count && close(take_fd(&draft_fd))))
        return -errno;
    return count > 0;
}

static int publish(const struct spooled_file *file, char name[NAME_MAX + 1])
{
    unsigned suffix = 0;

    if (!*file->stem)
        folder_rename_aside(destination);
    int result = folder_publish(destination, draft_name, file->stem, &suffix);

    if (result)
        return result;
    unlinkat(spool.fd, name, 0);
    folder_compose(destination, file->stem, suffix, name);
    return 0;
}

static struct spooled_file *take_oldest(struct dft_message *reply)
{
    struct spooled_file *file = queue;

    close_fd(&source_fd);
    close_fd(&draft_fd);
    DL_DELETE(queue, file);
    dft_message_addf(reply, "moved", "%lu", ++moved);
    return file;
}

static int fail_to_move(struct failure *failure)
{
    return fail(failure, EIO, "cannot move traces to %s: %s; fetch them from %s:%s",
                destination->path, strerror(last_error), host, spool.path);
}

int spool_move_some(struct dft_message *reply, struct failure *failure)
{
    char name[NAME_MAX + 1];

    if (!queue)
        return 0;
    folder_compose(&spool, queue->stem, queue->suffix, name);
    if (source_fd < 0 && (source_fd = openat(spool.fd, name, O_RDONLY | O_CLOEXEC)) < 0 &&
        errno == ENOENT) {
        dft_message_addf(reply, "lost", "%lu", queue->events);
        free(take_oldest(reply));
        return fail(failure, EIO, "%s/%s has been removed; choose a --spool that is not cleaned",
                    spool.path, name);
    }
    int result = source_fd < 0 ? -errno : copy_step();

    if (result > 0)
        return 0;
    result = result ?: publish(queue, name);
    struct spooled_file *file = take_oldest(reply);

    if (result) {
        unlinkat(destination->fd, draft_name, 0);
        last_error = -result;
    }
    if (is_lack_of_room(-result) && !is_last_try) {
        DL_APPEND(set_aside, file);
        dft_message_add(reply, "no_room", "1");
        return fail_to_move(failure);
    }
    AUTO_FREE char *path = folder_path_of(result ? &spool : destination, name);

    dft_message_add(reply, "trace", path);
    free(file);
    return !result || kept++ ? 0 : fail_to_move(failure);
}

int spool_retry(struct dft_message *reply)
{
    struct spooled_file *file;

    DL_FOREACH (set_aside, file)
        added++;
    DL_CONCAT(queue, set_aside);
    set_aside = NULL;
    is_last_try = true;
    dft_message_addf(reply, "spooled", "%lu", added);
    return 0;
}

int spool_close(struct failure *failure)
{
    if (kept)
        return fail_to_move(failure);
    if (spool.fd >= 0) {
        close_fd(&spool.fd);
        unlinkat(parent_fd, folder_name, AT_REMOVEDIR);
        unlinkat(destination->fd, note_name, 0);
    }
    return 0;
}
