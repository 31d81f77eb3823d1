#include "client.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

const char *dft_service_path(void)
{
    const char *path = dft_setting("DFTRACER_SOCKET");

    return *path ? path : DFT_DEFAULT_SOCKET;
}

void dft_disconnect(int fd)
{
    shutdown(fd, SHUT_RDWR);
    close(fd);
}

static int connect_service(bool waits_in_line)
{
    struct dft_address address = {.name.sun_family = AF_UNIX, .length = sizeof(address.name)};
    const char *path = dft_service_path();

    if (strlen(path) >= sizeof(address.name.sun_path))
        return -ENAMETOOLONG;
    strcpy(address.name.sun_path, path);
    int fd = dft_connect_to(&address);

    return fd == -EAGAIN && waits_in_line ? dft_wait_in_line(&address) : fd;
}

int dft_connect_service(void)
{
    return connect_service(true);
}

int dft_connect_service_at_once(void)
{
    return connect_service(false);
}

bool dft_service_is_idle(void)
{
    struct stat status;

    return stat(dft_service_path(), &status) == 0 && (status.st_mode & DFT_IDLE_MODE);
}

struct dft_address dft_beacon_address(int index)
{
    char name[64];

    snprintf(name, sizeof(name), DFT_BEACON_FORMAT, index);
    return dft_abstract_address(name);
}

int dft_connect_beacon(int index)
{
    struct dft_address address = dft_beacon_address(index);

    return dft_connect_to_trusted(&address);
}

/* A batch system kills the daemon with the job or step that started it, so no other may share it.
 */
struct dft_address dft_private_address(void)
{
    const char *parts[] = {dft_service_path(),
                           dft_setting("DFTRACER_BPF_VARIANT"),
                           dft_setting("DFTRACER_RING_SIZE"),
                           dft_setting("SLURM_JOB_ID"),
                           dft_setting("SLURM_STEP_ID"),
                           dft_setting("PBS_JOBID"),
                           dft_setting("FLUX_JOB_ID"),
                           dft_setting("LSB_JOBID")};
    unsigned long long hash = 0xcbf29ce484222325; /* FNV-1a */
    char name[64];

    for (size_t i = 0; i < sizeof(parts) / sizeof(*parts); i++)
        for (size_t at = 0, length = strlen(parts[i]); at <= length; at++)
            hash = (hash ^ (unsigned char)parts[i][at]) * 0x100000001b3;
    snprintf(name, sizeof(name), "dftracerd/private/%u/%016llx", geteuid(), hash);
    return dft_abstract_address(name);
}

int dft_connect_private(void)
{
    struct dft_address address = dft_private_address();
    int fd = dft_connect_to_trusted(&address);

    return fd == -EPERM ? -ECONNREFUSED : fd;
}

void dft_add_revision(struct dft_message *message)
{
    dft_message_addf(message, "revision", "%d", DFT_REVISION);
}

void dft_request_add_context(struct dft_message *request)
{
    char *cwd = getcwd(NULL, 0);

    dft_add_revision(request);
    if (cwd)
        dft_message_add(request, "cwd", cwd);
    free(cwd);
    if (getauxval(AT_SECURE))
        return;
    for (char **entry = environ; entry && *entry; entry++)
        if (strncmp(*entry, "DFTRACER_", 9) == 0 || strncmp(*entry, "HOME=", 5) == 0)
            dft_message_add(request, "env", *entry);
}

int dft_exchange(int fd, const struct dft_message *request, struct dft_message *reply,
                 int timeout_ms)
{
    if (request->length > DFT_REQUEST_MAX)
        return -EMSGSIZE;

    int error = dft_message_send(fd, request, timeout_ms);

    /* A daemon that refuses a connection says why and closes, perhaps before the request. */
    if (error && error != -EPIPE)
        return error;
    return dft_message_receive(fd, reply, DFT_REPLY_MAX, timeout_ms);
}
