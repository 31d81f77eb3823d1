/*
 * A parent opens two files. Two heirs write to them, and a bystander writes only to its own. Each
 * write's offset says which it was.
 */
#include "tests/workloads/expect.h"

#include <fcntl.h>
#include <sys/wait.h>

#define WRITES 20

static int create(const char *path)
{
    int fd = open(path, O_WRONLY | O_CREAT, 0644);

    CHECK(fd >= 0);
    return fd;
}

/* It writes to a file of its own before, between and after the writes to those that it was given.
 */
static void run_child(const char *path, const int *inherited, int count)
{
    int status;

    if (fork()) {
        CHECK(wait(&status) > 0 && status == 0);
        return;
    }
    int own = create(path);

    for (int i = 0; i < WRITES; i++)
        CHECK(pwrite(count && i % 2 ? inherited[i / 2 % count] : own, "x", 1, i) == 1);
    _exit(0);
}

int main(void)
{
    const int fds[] = {create("data/a"), create("data/b")};

    run_child("data/heir", fds, 2);
    run_child("data/heir2", fds, 2);
    run_child("data/bystander", NULL, 0);
    return 0;
}
