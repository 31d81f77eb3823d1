#include "layouts.h"

#include "lib/base/basics.h"
#include "lib/base/values.h"
#include "lustre.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <sys/stat.h>
#include <sys/xattr.h>

/* Asks for no size or time: for those, Lustre would ask every server that holds a stripe. */
static bool is_that_file(const char *path, uint64_t inode)
{
    struct statx status;

    if (statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW | AT_STATX_DONT_SYNC, STATX_INO, &status))
        return false;
    errno = ENOENT;
    return status.stx_ino == inode;
}

void layouts_answer(const struct dft_message *request, struct dft_message *reply)
{
    static char attribute[XATTR_SIZE_MAX];
    const char *path = dft_message_get(request, "path") ?: "";
    uint64_t inode = number_or(request, "inode", 0);
    /* The process may be in a container. */
    AUTO_FREE char *inside =
        format_string("/proc/%s/root%s", dft_message_get(request, "pid") ?: "", path);

    if (!is_that_file(path, inode)) {
        int error = errno;

        if (!is_that_file(path = inside, inode)) {
            dft_message_add(reply, "unknown",
                            error == ENOENT ? "it was renamed or removed" : strerror(error));
            return;
        }
    }
    ssize_t size = lgetxattr(path, LUSTRE_LAYOUT_ATTRIBUTE, attribute, sizeof(attribute));
    json_auto_t *components = size < 0 ? NULL : lustre_components(attribute, size);

    if (!components) {
        dft_message_add(reply, "unknown", size < 0 ? strerror(errno) : "its format is not known");
        return;
    }
    AUTO_FREE char *text = must(json_dumps(components, JSON_COMPACT));

    dft_message_add(reply, "components", text);
}
