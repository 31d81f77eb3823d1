#include "peers.h"

#include "daemon/kernel/loader.h"
#include "daemon/kernel/programs.h"
#include "lib/base/proc.h"
#include "lib/protocol/client.h"

#include <bpf/libbpf.h>
#include <sys/socket.h>

#define ANSWER_TIMEOUT_MS 200

static int own_beacon = -1;

static int bind_beacon(int index, int type)
{
    AUTO_CLOSE int fd = socket(AF_UNIX, type | SOCK_CLOEXEC, 0);
    struct dft_address address = dft_beacon_address(index);

    return bind(fd, (struct sockaddr *)&address.name, address.length) ? -errno : take_fd(&fd);
}

/* See bpf/core/roll_call.bpf.h. With no filter, it tells every program to greet us. */
static int open_roll_call(int index)
{
    AUTO_CLOSE int fd = bind_beacon(index, SOCK_DGRAM);

    if (fd < 0 || shutdown(fd, SHUT_RD))
        return -EADDRINUSE;
    if (!programs_absence() && !loader_require(program_named("roll_call"))) {
        int filter = bpf_program__fd(program_named("roll_call"));

        setsockopt(fd, SOL_SOCKET, SO_ATTACH_BPF, &filter, sizeof(filter));
    }
    return take_fd(&fd);
}

int peers_open_beacon(void)
{
    for (int i = 0; i < DFT_BEACON_COUNT; i++) {
        /* First, and kept for good: programs believe it because they trust the beacon. */
        AUTO_CLOSE int roll_call = open_roll_call(i);
        AUTO_CLOSE int fd = roll_call < 0 ? -1 : bind_beacon(i, SOCK_STREAM);

        if (fd >= 0) {
            own_beacon = i;
            take_fd(&roll_call);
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
