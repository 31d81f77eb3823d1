#include "find_program.h"

#include "client.h"

#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#ifndef DFTRACER_BINDIR
#define DFTRACER_BINDIR "/usr/local/bin"
#endif

static bool is_program(const char *path)
{
    struct stat file;

    return stat(path, &file) == 0 && S_ISREG(file.st_mode) && access(path, X_OK) == 0;
}

/* Where pip cannot build the daemon, it leaves a script under its name that says why. */
static bool is_daemon(const char *path)
{
    static const char stand_in[] = "#!/bin/sh\n# A stand-in.\n";
    char start[sizeof(stand_in)] = "";

    if (!is_program(path))
        return false;
    int fd = open(path, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return true;
    bool stands_in = read(fd, start, sizeof(start) - 1) > 0 && strcmp(start, stand_in) == 0;

    close(fd);
    return !stands_in;
}

static bool is_owned_by_friend(const struct stat *file, uid_t friend)
{
    return file->st_uid == 0 || file->st_uid == geteuid() || file->st_uid == friend;
}

/* The daemon runs with privilege: one that a stranger left in, say, /tmp must not be taken. */
static bool find_in(const char *folder, uid_t friend, char *path)
{
    struct stat file;

    return stat(folder, &file) == 0 && is_owned_by_friend(&file, friend) &&
           snprintf(path, PATH_MAX, "%s/dftracerd", folder) < PATH_MAX && lstat(path, &file) == 0 &&
           is_owned_by_friend(&file, friend) && is_daemon(path);
}

static bool find_near(const char *neighbour, const char *step, char *path, char *folder)
{
    struct stat file;

    if (!realpath(neighbour, folder) || stat(folder, &file) != 0 ||
        strlen(folder) + strlen(step) >= PATH_MAX)
        return false;
    strcpy(strrchr(folder, '/') + 1, step);
    return find_in(folder, file.st_uid, path);
}

/* From PREFIX/lib/pythonX.Y/site-packages/dftracer, or from a folder in that. */
static bool find_in_environment(const char *library, char *path, char *folder)
{
    return strstr(library, "-packages/dftracer/") &&
           (find_near(library, "../../../../bin", path, folder) ||
            find_near(library, "../../../../../bin", path, folder));
}

static int name_own_object(struct dl_phdr_info *object, size_t size, void *name)
{
    uintptr_t offset = (uintptr_t)name_own_object - object->dlpi_addr;

    (void)size;
    for (const ElfW(Phdr) *segment = object->dlpi_phdr;
         segment < object->dlpi_phdr + object->dlpi_phnum; segment++) {
        if (segment->p_type == PT_LOAD && offset - segment->p_vaddr < segment->p_memsz) {
            *(const char **)name = object->dlpi_name;
            return 1;
        }
    }
    return 0;
}

bool dft_find_daemon(char *path, char *scratch)
{
    const char *chosen = dft_setting("DFTRACER_DAEMON");
    const char *library = "";

    if (*chosen)
        return realpath(chosen, path) && is_program(path);
    if (getauxval(AT_SECURE))
        return find_in(DFTRACER_BINDIR, 0, path);

    dl_iterate_phdr(name_own_object, &library);
    if (find_near("/proc/self/exe", ".", path, scratch) ||
        find_near(library, "../bin", path, scratch) ||
        find_near(library, "../../bin", path, scratch) ||
        find_in_environment(library, path, scratch) || find_in(DFTRACER_BINDIR, 0, path))
        return true;

    for (const char *entry = dft_setting("PATH"); *entry; entry += strspn(entry, ":")) {
        int length = strcspn(entry, ":");

        if (*entry == '/' && snprintf(path, PATH_MAX, "%.*s/dftracerd", length, entry) < PATH_MAX &&
            is_daemon(path))
            return true;
        entry += length;
    }
    return false;
}
