#include "visit.h"

#include "lib/base/deadline.h"
#include "lib/base/proc.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/stat.h>

#define OVERDUE_MAX 16
#define MAPS_SIZE_MAX (4 << 20)
#define START_CODE_FIELD 26 /* of /proc/PID/stat */

/* The kernel allows this by its ptrace rule, and takes no lock that an exec holds. */
static int read_namespace(void *proc)
{
    char link[64];

    return proc_read_link(*(int *)proc, "ns/mnt", link, sizeof(link)) > 0 ? 0 : -EPERM;
}

static bool user_may_look(int proc, const struct image_user *user)
{
    return !act_as(&(struct credentials){.uid = user->uid, .gid = user->gid}, read_namespace,
                   &proc);
}

static char *read_executable_maps(int proc)
{
    AUTO_FCLOSE FILE *maps = proc_fopen(proc, "maps");
    AUTO_FREE char *line = NULL;
    size_t capacity = 0, size = 0;
    char *kept = NULL;

    if (!maps)
        return NULL;
    FILE *out = must(open_memstream(&kept, &size));

    while (getline(&line, &capacity, maps) > 0 && ftell(out) < MAPS_SIZE_MAX) {
        char modes[5];

        if (sscanf(line, "%*s %4s", modes) == 1 && strchr(modes, 'x'))
            fputs(line, out);
    }
    fclose(out);
    return kept;
}

static uint64_t find_program_code(int proc)
{
    char text[2048];
    const char *at = proc_read(proc, "stat", text, sizeof(text)) > 0 ? strrchr(text, ')') : NULL;

    for (int field = 2; at && field < START_CODE_FIELD; field++)
        at = strchr(at + 1, ' ');
    return at ? strtoull(at, NULL, 10) : 0;
}

/* A plain user opens it for themselves, so that root squash and the file's mode apply. */
static int open_range(const struct visit *visit, uint64_t start, uint64_t end)
{
    struct stat status;
    char name[64];

    snprintf(name, sizeof(name), "map_files/%" PRIx64 "-%" PRIx64, start, end);
    AUTO_CLOSE int path = openat(visit->proc, name, O_PATH | O_CLOEXEC);

    if (path < 0 || visit->user.is_plain || fstat(path, &status) || !S_ISREG(status.st_mode))
        return take_fd(&path);
    snprintf(name, sizeof(name), "/proc/self/fd/%d", path);
    return open(name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

static int open_file(const struct visit *visit)
{
    int fd = open_range(visit, visit->start, visit->end);
    AUTO_FREE char *maps = fd < 0 ? read_executable_maps(visit->proc) : NULL;

    /* The mapping has been split or joined since. */
    for (char *rest = maps, *line; (line = strsep(&rest, "\n")) && *line;) {
        uint64_t start = strtoull(line, &line, 16), end = strtoull(line + 1, NULL, 16);

        if (start < visit->end && visit->start < end)
            return open_range(visit, start, end);
    }
    return fd;
}

static void discard_findings(struct visit *visit)
{
    close_fd(&visit->fd);
    free(visit->maps);
    visit->maps = NULL;
}

static void work(void *argument)
{
    struct visit *visit = argument;

    if (visit->purpose == VISIT_MAPS) {
        visit->maps = read_executable_maps(visit->proc);
        visit->program_code = find_program_code(visit->proc);
    } else {
        visit->fd = visit->purpose == VISIT_FILE ? open_file(visit)
                                                 : openat(visit->proc, "mem", O_RDONLY | O_CLOEXEC);
    }
    /* Afterwards, in case it has just run a privileged program. */
    if (visit->user.is_plain && !user_may_look(visit->proc, &visit->user))
        discard_findings(visit);
}

static void discard(void *argument)
{
    struct visit *visit = argument;

    discard_findings(visit);
    close_fd(&visit->proc);
    free(visit);
}

struct visit *visit_make(struct visit plan, uint64_t patience_ns)
{
    uid_t account = UNWINDING_FOR(plan.user.uid);

    if (plan.proc < 0 || overdue_work_of(account) >= OVERDUE_MAX) {
        errno = ESRCH;
        return NULL;
    }
    struct visit *visit = NEW(struct visit);

    *visit = plan;
    visit->fd = -1;
    visit->proc = fcntl(plan.proc, F_DUPFD_CLOEXEC, 0);
    if (finishes_within(patience_ns, account, work, discard, visit))
        return visit;
    errno = ETIMEDOUT;
    return NULL;
}

void visit_free(struct visit **visit)
{
    if (*visit)
        discard(*visit);
    *visit = NULL;
}

/* The numbers on one line of the status. */
static size_t read_ids(int proc, const char *key, gid_t *ids, size_t capacity)
{
    AUTO_FCLOSE FILE *status = proc_fopen(proc, "status");
    AUTO_FREE char *line = NULL;
    size_t line_size = 0, count = 0;

    while (status && getline(&line, &line_size, status) > 0) {
        if (!starts_with(line, key))
            continue;
        for (char *at = line + strlen(key), *end; count < capacity; at = end) {
            ids[count] = strtoul(at, &end, 10);
            if (end == at)
                break;
            count++;
        }
        break;
    }
    return count;
}

int visit_find_user(int proc, struct image_user *user)
{
    gid_t uids[2], gids[2];

    if (read_ids(proc, "Uid:", uids, 2) < 2 || read_ids(proc, "Gid:", gids, 2) < 2)
        return -ESRCH;
    struct stat memory;

    /* The kernel gives root that file unless the process is dumpable. */
    *user = (struct image_user){uids[1], gids[1], false};
    user->is_plain = user->uid && uids[0] == uids[1] && gids[0] == gids[1] &&
                     !fstatat(proc, "mem", &memory, 0) && memory.st_uid == user->uid &&
                     user_may_look(proc, user);
    return 0;
}

gid_t *visit_find_groups(int proc, uid_t uid, size_t *count)
{
    AUTO_FREE gid_t *all = must(malloc(NGROUPS_MAX * sizeof(gid_t)));
    size_t found = read_ids(proc, "Groups:", all, NGROUPS_MAX);
    struct image_user owner;

    if (visit_find_user(proc, &owner) || !owner.is_plain || owner.uid != uid)
        return NULL;
    *count = found;
    return memcpy(must(calloc(found + 1, sizeof(gid_t))), all, found * sizeof(gid_t));
}
