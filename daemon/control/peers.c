#include "peers.h"

#include "lib/base/proc.h"
#include "lib/protocol/client.h"

#include <sys/socket.h>
#include <sys/un.h>

#define ANSWER_TIMEOUT_MS 200

static int own_beacon = -1;

int peers_open_beacon(void)
{
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    for (int i = 0; i < DFT_BEACON_COUNT; i++) {
        struct sockaddr_un address = {.sun_family = AF_UNIX};
        int length =
            snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1, DFT_BEACON_FORMAT, i);

        if (bind(fd, (struct sockaddr *)&address,
                 offsetof(struct sockaddr_un, sun_path) + 1 + length) == 0) {
            own_beacon = i;
            return listen(fd, SOMAXCONN) ? -errno : take_fd(&fd);
        }
    }
    return -EADDRINUSE;
}

int peers_check_free(int proc, struct failure *failure)
{
    AUTO_MESSAGE struct dft_message request = {};
    struct proc_status status;

    if (proc_read_status(proc, &status))
        return 0;
    dft_message_add(&request, "op", "find");
    dft_message_addf(&request, "pid", "%d", status.tgid);
    for (int i = 0; i < DFT_BEACON_COUNT; i++) {
        AUTO_CLOSE int peer = i == own_beacon ? -1 : dft_connect_beacon(i);
        AUTO_MESSAGE struct dft_message reply = {};

        if (peer >= 0 && !dft_exchange(peer, &request, &reply, ANSWER_TIMEOUT_MS) &&
            dft_message_get(&reply, "id"))
            return fail(
                failure, EBUSY,
                "the process is already in recording %.20s of another dftracerd; stop that first",
                dft_message_get(&reply, "id"));
    }
    return 0;
}
