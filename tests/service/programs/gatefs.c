/*
 * gatefs BACKING GATE MOUNT [lustre]: mirrors a folder, and hangs while someone holds GATE's flock.
 * As "lustre", it gives a file's attribute user.lov as lustre.lov, to users other than root.
 * If GATE is not empty, opening and stat still work. Files in BACKING switch on other faults:
 *   .slow       writing is slow
 *   .quota      a write is dropped, and the next close says so, as on NFS
 *   .no-root    root may open a file, but not read it
 *   .steady     if there before the mount, a cached file is read with no question to the server
 *   .lov-hangs  asking for an attribute takes until this file has gone
 *   .uncached   read() leaves nothing in the page cache
 */
#define FUSE_USE_VERSION 31

#include <errno.h>
#include <fcntl.h>
#include <fuse.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/xattr.h>
#include <unistd.h>

static int backing;
static const char *gate;
static bool dropped_write;

static bool has_fault(const char *name)
{
    return faccessat(backing, name, F_OK, 0) == 0;
}

/* Says on stdout when it has to wait. Returns the path within the backing folder. */
static const char *pass_gate(const char *path)
{
    int fd = open(gate, O_RDONLY);

    if (flock(fd, LOCK_SH | LOCK_NB)) {
        dprintf(STDOUT_FILENO, "%s\n", path);
        flock(fd, LOCK_SH);
    }
    close(fd);
    return path[1] ? path + 1 : ".";
}

static const char *pass_gate_to_look(const char *path)
{
    struct stat status;

    return path[1] && stat(gate, &status) == 0 && status.st_size ? path + 1 : pass_gate(path);
}

static int outcome(ssize_t result)
{
    return result < 0 ? -errno : result;
}

static int on_getattr(const char *path, struct stat *status, struct fuse_file_info *file)
{
    (void)file;
    return outcome(fstatat(backing, pass_gate_to_look(path), status, AT_SYMLINK_NOFOLLOW));
}

static int on_create(const char *path, mode_t mode, struct fuse_file_info *file)
{
    int fd = openat(backing, pass_gate_to_look(path), file->flags, mode);

    file->fh = fd;
    file->direct_io = (file->flags & O_ACCMODE) != O_RDONLY || has_fault(".uncached");
    file->keep_cache = has_fault(".steady");
    return fd < 0 ? -errno : 0;
}

static int on_open(const char *path, struct fuse_file_info *file)
{
    return on_create(path, 0, file);
}

static int on_read(const char *path, char *bytes, size_t size, off_t at,
                   struct fuse_file_info *file)
{
    pass_gate(path);
    if (has_fault(".no-root") && fuse_get_context()->uid == 0)
        return -EACCES;
    return outcome(pread(file->fh, bytes, size, at));
}

static int on_write(const char *path, const char *bytes, size_t size, off_t at,
                    struct fuse_file_info *file)
{
    pass_gate(path);
    if (has_fault(".slow"))
        usleep(2 * size);
    if (has_fault(".quota")) {
        dropped_write = true;
        return size;
    }
    return outcome(pwrite(file->fh, bytes, size, at));
}

static int on_flush(const char *path, struct fuse_file_info *file)
{
    (void)file;
    pass_gate(path ?: "/removed");
    return __atomic_exchange_n(&dropped_write, false, __ATOMIC_ACQ_REL) ? -EDQUOT : 0;
}

static int on_truncate(const char *path, off_t size, struct fuse_file_info *file)
{
    (void)path;
    return file ? outcome(ftruncate(file->fh, size)) : -ENOSYS;
}

static int on_release(const char *path, struct fuse_file_info *file)
{
    (void)path;
    return outcome(close(file->fh));
}

static int on_unlink(const char *path)
{
    return outcome(unlinkat(backing, pass_gate(path), 0));
}

static int on_rename(const char *from, const char *to, unsigned flags)
{
    return outcome(renameat2(backing, pass_gate(from), backing, to + 1, flags));
}

static int on_getxattr(const char *path, const char *name, char *value, size_t size)
{
    if (strcmp(name, "lustre.lov") != 0)
        return -ENODATA;
    if (fuse_get_context()->uid == 0)
        return -EACCES;
    if (has_fault(".lov-hangs"))
        dprintf(STDOUT_FILENO, "%s\n", path);
    while (has_fault(".lov-hangs"))
        usleep(10000);
    int fd = openat(backing, path + 1, O_RDONLY);
    int result = outcome(fgetxattr(fd, "user.lov", value, size));

    close(fd);
    return result;
}

static void *on_init(struct fuse_conn_info *connection, struct fuse_config *config)
{
    if (has_fault(".steady"))
        connection->want &= ~FUSE_CAP_AUTO_INVAL_DATA;
    config->entry_timeout = config->attr_timeout = 0;
    config->hard_remove = 1;
    config->nullpath_ok = 0;
    return NULL;
}

int main(int argc, char **argv)
{
    struct fuse_operations operations = {
        .init = on_init,
        .getattr = on_getattr,
        .open = on_open,
        .create = on_create,
        .read = on_read,
        .write = on_write,
        .flush = on_flush,
        .truncate = on_truncate,
        .release = on_release,
        .unlink = on_unlink,
        .rename = on_rename,
    };

    if (argc != 4 && argc != 5)
        return 2;
    operations.getxattr = argv[4] ? on_getxattr : NULL;
    /* The first argument becomes the mount's subtype. */
    backing = open(argv[1], O_PATH);
    gate = argv[2];
    char *arguments[] = {
        argv[4] ?: argv[0], "-f", "-o", "allow_other,max_threads=100", argv[3], NULL};

    return fuse_main(5, arguments, &operations, NULL);
}
