#include "summary_file.h"

#include "earlier_summary.h"

#include <fcntl.h>

#define RESUMED_SUFFIX_MAX 16

static const struct folder *home;
static char stem[HOST_NAME_MAX + 1];
static unsigned suffix;
static bool is_claimed, is_reported;

void summary_file_open(const struct folder *folder, const struct dft_message *request,
                       struct dft_message *settings)
{
    char name[NAME_MAX + 1];

    home = folder;
    if (!dft_message_get(request, "summary_exact"))
        gethostname(stem, sizeof(stem) - 1);
    for (char *slash; (slash = strchr(stem, '/'));)
        *slash = '_';
    if (!dft_message_get(request, "summary_resume"))
        return;
    /* One that cannot be read is left as it is, and an earlier recording may have done so too. */
    for (; suffix < RESUMED_SUFFIX_MAX; suffix++) {
        folder_compose(home, stem, suffix, name);
        AUTO_CLOSE int fd = openat(home->fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

        if (fd < 0 ? errno == ENOENT : (is_claimed = earlier_summary_read(fd, settings)))
            return;
    }
}

static int write_draft(const char *draft, const char *bytes, size_t size)
{
    AUTO_CLOSE int fd = openat(home->fd, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);

    if (fd < 0)
        return -errno;
    for (ssize_t count; size; bytes += count, size -= count)
        if ((count = write(fd, bytes, size)) < 0)
            return -errno;
    return close(take_fd(&fd)) ? -errno : 0;
}

int summary_file_replace(const char *bytes, size_t size, struct dft_message *reply,
                         struct failure *failure)
{
    AUTO_FREE char *draft = folder_draft_name();
    char name[NAME_MAX + 1];

    if (!home)
        return fail(failure, EIO, "this recording has no summary");
    int result = write_draft(draft, bytes, size);

    if (!result && !is_claimed)
        result = folder_publish(home, draft, stem, &suffix);
    folder_compose(home, stem, suffix, name);
    if (!result && is_claimed && renameat(home->fd, draft, home->fd, name))
        result = -errno;
    AUTO_FREE char *path = folder_path_of(home, name);

    if (result) {
        unlinkat(home->fd, draft, 0);
        return fail(failure, EIO, "cannot write %s: %s", path,
                    result == -ENOENT ? "its folder has been removed" : strerror(-result));
    }
    if (!is_reported)
        dft_message_add(reply, "trace", path);
    is_claimed = is_reported = true;
    return 0;
}
