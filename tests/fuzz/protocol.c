/*
 * A client's bytes, through the parser, the request handlers and the settings. It stops short of
 * creating anything. An input that is no frame becomes the fields of one; its field `yaml` is the
 * text of whichever settings file it names.
 */
#include "daemon/agent/settings.h"
#include "daemon/control/requests.h"
#include "lib/base/yaml_file.h"

#include <assert.h>
#include <sys/mman.h>
#include <sys/socket.h>

int __real_yaml_file_read_with_warnings(const char *path, yaml_visitor *visit, void *context,
                                        struct dft_message *warnings, struct failure *failure);

static const char *yaml;

int __wrap_yaml_file_read_with_warnings(const char *path, yaml_visitor *visit, void *context,
                                        struct dft_message *warnings, struct failure *failure)
{
    AUTO_CLOSE int file = memfd_create("yaml", 0);
    AUTO_FREE char *stand_in = format_string("/proc/self/fd/%d", file);

    (void)path;
    dprintf(file, "%s", yaml);
    return __real_yaml_file_read_with_warnings(stand_in, visit, context, warnings, failure);
}

int __wrap_yaml_file_read(const char *path, yaml_visitor *visit, void *context,
                          struct failure *failure)
{
    return __wrap_yaml_file_read_with_warnings(path, visit, context, NULL, failure);
}

int __wrap_agent_start(struct agent *agent, const struct credentials *user, int proc, mode_t umask,
                       const struct dft_message *request, struct dft_message *settings,
                       struct failure *failure)
{
    struct filter filter = {};
    int result = settings_resolve(request, settings, failure);

    (void)agent, (void)user, (void)proc, (void)umask;
    if (result || dft_message_get(settings, "idle"))
        return result;
    const char *folder = dft_message_get(settings, "folder");
    const char *base = dft_message_get(settings, "base");

    assert(folder && folder[0] == '/' && base && base[0] && !strchr(base, '/'));
    filter_add(&filter, settings, true);
    filter_passes(&filter, folder, NULL, NULL);
    filter_destroy(&filter);
    return fail(failure, EIO, "the settings are good");
}

int __wrap_peers_check_free(int proc, struct failure *failure)
{
    (void)proc, (void)failure;
    return 0;
}

static void answer(struct connection *connection, const struct dft_message *fields, int ends[2])
{
    AUTO_MESSAGE struct dft_message reply = {}, received = {};
    struct failure failure = {};
    struct request request = {connection, &connection->caller, fields, &reply, &failure, ends[0]};

    yaml = dft_message_get(fields, "yaml") ?: "";
    int result = request_handle(&request);

    if (result) {
        assert(result == -failure.error && failure.text[0]);
        failure_to_reply(&failure, &reply);
    }
    if (dft_message_send(ends[0], &reply, 0))
        return; /* larger than the socket holds */
    result = dft_message_receive(ends[1], &received, DFT_REPLY_MAX, 0);
    assert(!result && received.length == reply.length);
    assert(!reply.length || !memcmp(received.fields, reply.fields, reply.length));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct connection connection;
    struct failure failure;
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) ||
        (!connection.caller.proc && caller_identify(&connection.caller, ends[0], &failure)))
        abort();
    if (size >= 3 && !memcmp(data, DFT_PROTOCOL_MAGIC, 3))
        send(ends[1], data, size, MSG_DONTWAIT);
    else
        dft_message_send(ends[1], &(struct dft_message){(char *)data, size, 0}, 0);
    shutdown(ends[1], SHUT_WR);
    for (struct dft_message fields; !dft_message_receive(ends[0], &fields, DFT_REQUEST_MAX, 0);) {
        answer(&connection, &fields, ends);
        dft_message_free(&fields);
    }
    close(ends[0]);
    close(ends[1]);
    return 0;
}
