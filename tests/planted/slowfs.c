/*
 * slowfs BACKING MOUNT LOOK_US READ_US WRITE_US CACHED: mirrors a folder as a distant server would.
 * Each lookup or listing, read, and write or sync takes that long. Only if CACHED is 1 or 2 do
 * files go through the page cache, as a mapping needs. With 2, they stay there when they are opened
 * again.
 */
#define FUSE_USE_VERSION 31

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fuse.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int backing;
static unsigned look_us, read_us, write_us;
static int cached;

static void take(unsigned microseconds)
{
    if (microseconds)
        usleep(microseconds);
}

static const char *within(const char *path)
{
    return path[1] ? path + 1 : ".";
}

static int outcome(ssize_t result)
{
    return result < 0 ? -errno : result;
}

static int on_getattr(const char *path, struct stat *status, struct fuse_file_info *file)
{
    if (file)
        return outcome(fstat(file->fh, status));
    take(look_us);
    return outcome(fstatat(backing, within(path), status, AT_SYMLINK_NOFOLLOW));
}

static int on_readdir(const char *path, void *list, fuse_fill_dir_t fill, off_t at,
                      struct fuse_file_info *file, enum fuse_readdir_flags flags)
{
    DIR *folder = fdopendir(openat(backing, within(path), O_RDONLY));

    (void)at, (void)file, (void)flags;
    if (!folder)
        return -errno;
    take(look_us);
    for (struct dirent *entry; (entry = readdir(folder));)
        fill(list, entry->d_name, NULL, 0, 0);
    return outcome(closedir(folder));
}

static int on_create(const char *path, mode_t mode, struct fuse_file_info *file)
{
    int fd = openat(backing, within(path), file->flags, mode);

    file->fh = fd;
    file->direct_io = !cached;
    file->keep_cache = cached == 2;
    return fd < 0 ? -errno : 0;
}

static int on_open(const char *path, struct fuse_file_info *file)
{
    return on_create(path, 0, file);
}

static int on_read(const char *path, char *bytes, size_t size, off_t at,
                   struct fuse_file_info *file)
{
    ssize_t got = pread(file->fh, bytes, size, at);

    (void)path;
    if (got > 0)
        take(read_us);
    return outcome(got);
}

static int on_write(const char *path, const char *bytes, size_t size, off_t at,
                    struct fuse_file_info *file)
{
    (void)path;
    take(write_us);
    return outcome(pwrite(file->fh, bytes, size, at));
}

static int on_fsync(const char *path, int data_only, struct fuse_file_info *file)
{
    (void)path, (void)data_only, (void)file;
    take(write_us);
    return 0;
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
    return outcome(unlinkat(backing, within(path), 0));
}

static int on_rename(const char *from, const char *to, unsigned flags)
{
    return outcome(renameat2(backing, within(from), backing, within(to), flags));
}

static void *on_init(struct fuse_conn_info *connection, struct fuse_config *config)
{
    (void)connection;
    config->entry_timeout = config->attr_timeout = look_us ? 0 : 3600;
    return NULL;
}

int main(int argc, char **argv)
{
    static const struct fuse_operations operations = {
        .init = on_init,
        .getattr = on_getattr,
        .readdir = on_readdir,
        .open = on_open,
        .create = on_create,
        .read = on_read,
        .write = on_write,
        .fsync = on_fsync,
        .truncate = on_truncate,
        .release = on_release,
        .unlink = on_unlink,
        .rename = on_rename,
    };

    if (argc != 7)
        return 2;
    backing = open(argv[1], O_PATH);
    look_us = strtoul(argv[3], NULL, 10);
    read_us = strtoul(argv[4], NULL, 10);
    write_us = strtoul(argv[5], NULL, 10);
    cached = argv[6][0] - '0';
    char *arguments[] = {argv[0], "-f", "-o", "max_threads=100", argv[2], NULL};

    return fuse_main(5, arguments, &operations, NULL);
}
