#include "idle_mark.h"

#include "lib/base/basics.h"
#include "lib/protocol/client.h"

#include <fcntl.h>

static int socket_file = -1;

void idle_mark_init(int listener)
{
    struct sockaddr_un address = {};

    getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof(address) - 1});
    socket_file = open(address.sun_path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    idle_mark_set(true);
}

void idle_mark_set(bool is_idle)
{
    struct stat status;
    char path[32];

    if (socket_file < 0 || fstat(socket_file, &status) || !S_ISSOCK(status.st_mode))
        return;
    snprintf(path, sizeof(path), "/proc/self/fd/%d", socket_file);
    chmod(path, (status.st_mode & ACCESSPERMS) | (is_idle ? DFT_IDLE_MODE : 0));
}
