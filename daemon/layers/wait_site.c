#include "wait_site.h"

#include "daemon/kernel/wait_calls.h"
#include "daemon/recording/announce.h"

#include <arpa/inet.h>
#include <sys/param.h>

static void put_peer(const struct wait_site *site, char *text, size_t capacity)
{
    char host[INET6_ADDRSTRLEN];
    size_t size = MIN(site->address_size, SOCKET_ADDRESS_MAX);

    if (site->port && inet_ntop(site->family, site->address, host, sizeof(host)))
        snprintf(text, capacity, site->family == AF_INET6 ? "[%s]:%u" : "%s:%u", host,
                 ntohs(site->port));
    else if (size)
        snprintf(text, capacity, "%c%.*s", site->address[0] ?: '@', (int)size - 1,
                 site->address + 1);
    else if (site->peer_inode)
        snprintf(text, capacity, "socket:[%llu]", site->peer_inode);
}

void site_put_in_words(const struct wait_site *site, const char *bytes, struct site_words *words)
{
    const struct path_bytes *path = &site->target.path;

    words->call = wait_call_name(site->nr);
    words->object[0] = words->peer[0] = '\0';
    if (site->object == OBJECT_PIPE || site->object == OBJECT_SOCKET)
        snprintf(words->object, sizeof(words->object), "%s:[%llu]",
                 site->object == OBJECT_PIPE ? "pipe" : "socket", site->inode);
    else if (site->object == OBJECT_ANONYMOUS)
        snprintf(words->object, sizeof(words->object), "anon_inode:%.*s", path->typed,
                 bytes + path->walked);
    if (site->object == OBJECT_SOCKET)
        put_peer(site, words->peer, sizeof(words->peer));
}

/* For an open file that no recording has been told of, such as one that is only mapped. */
static struct file *file_of_walk(struct process *process, const struct wait_site *site,
                                 const char *bytes)
{
    char fstype[FSTYPE_MAX] = "";
    struct path path;

    memcpy(fstype, site->fstype, FSTYPE_MAX - 1);
    path_from_components(&path, bytes, site->target.path.walked, site->target.path.truncated);
    const struct file_name name = {.path = path.text,
                                   .kernel_path = path.text,
                                   .mount_length = mount_point_length(&path, site->depth_in_mount)};

    return file_new(&process->share->memory, NOT_A_FILE, 0, fstype, &name, 1);
}

int site_find_file(struct process *process, const struct wait_site *site, const char *bytes,
                   struct target *target)
{
    *target = (struct target){};
    if (site->object != OBJECT_FILE)
        return 0;
    int result = process_find_file(process, site->target.file_id, target);

    if (target->file)
        file_hold(target->file);
    else if (site->fstype[0])
        *target = (struct target){.file = file_of_walk(process, site, bytes)};
    else
        *target = (struct target){.path = site->target.path, .bytes = bytes};
    return result;
}
