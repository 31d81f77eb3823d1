#include "uprobes.h"

#include "daemon/kernel/loader.h"
#include "daemon/kernel/programs.h"
#include "daemon/kernel/tables.h"
#include "held_rings.h"
#include "lib/base/proc.h"
#include "mount_trust.h"
#include "notes.h"

#include <bpf/libbpf.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <utlist.h>

#define PROBED_FILES_MAX 256 /* to a recording */
#define EXAMINED_FILES_MAX 8192
#define ARRIVAL_NS (50 * NS_PER_MS) /* ample for an entry or a ring to appear once it is dated */
#define UNUSED_SCANS 2              /* a process may fork and exit during one */

/* A file as /proc/PID/maps has it. On overlayfs and btrfs that is not what stat says. */
struct mapping {
    uint64_t start, end;
    uint64_t device, inode;
    bool executable;
    bool traps; /* the kind of probe that it needs */
};

struct attachment {
    struct attachment *next;
    dev_t device;
    ino_t inode;
    struct timespec changed;
    bool traps;
    unsigned references;
    size_t count;
    struct bpf_link *links[PROBE_SITES_MAX];
};

/* Also a file found to have no probe, so that the next process does not read it again. */
struct probed_file {
    struct probed_file *next;
    uint64_t device, inode;
    struct attachment *attachment;
    bool traps;
    uint32_t user; /* one process known to map it */
    unsigned unused_scans;
};

static pthread_mutex_t attachments_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct attachment *attachments;

static bool next_mapping(FILE *maps, struct mapping *mapping)
{
    AUTO_FREE char *line = NULL;
    unsigned major, minor;
    size_t capacity = 0;
    char permissions[5];

    while (maps && getline(&line, &capacity, maps) > 0) {
        if (sscanf(line, "%lx-%lx %4s %*x %x:%x %lu", &mapping->start, &mapping->end, permissions,
                   &major, &minor, &mapping->inode) != 6 ||
            !mapping->inode)
            continue;
        mapping->device = (uint64_t)major << 32 | minor;
        mapping->executable = permissions[2] == 'x';
        return true;
    }
    return false;
}

static void free_attachment(struct attachment *attachment)
{
    for (size_t i = 0; i < attachment->count; i++)
        bpf_link__destroy(attachment->links[i]);
    free(attachment);
}

/* Finds the attachment to this file and holds it. If there is none, enters `fresh`, if given. */
static struct attachment *hold_attachment(const struct stat *file, bool traps,
                                          struct attachment *fresh)
{
    LOCKED(&attachments_mutex);
    struct attachment *attachment;

    LL_FOREACH (attachments, attachment)
        if (attachment->device == file->st_dev && attachment->inode == file->st_ino &&
            attachment->traps == traps &&
            !memcmp(&attachment->changed, &file->st_mtim, sizeof(file->st_mtim)))
            break;
    if (!attachment && fresh)
        LL_PREPEND(attachments, fresh);
    if ((attachment = attachment ?: fresh))
        attachment->references++;
    return attachment;
}

static bool drop_last_reference(struct attachment *attachment)
{
    LOCKED(&attachments_mutex);

    if (--attachment->references)
        return false;
    LL_DELETE(attachments, attachment);
    return true;
}

static void drop_attachment(struct attachment *attachment)
{
    if (attachment && drop_last_reference(attachment))
        free_attachment(attachment);
}

struct examination {
    char path[32];
    bool traps;
    struct stat file;
    struct probe_site sites[PROBE_SITES_MAX];
    size_t count;
};

static int examine(void *argument)
{
    struct examination *examination = argument;

    if (stat(examination->path, &examination->file))
        return -errno;
    if (!S_ISREG(examination->file.st_mode)) /* opening a device may do anything */
        return 0;
    AUTO_CLOSE int fd = open(examination->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

    if (fd < 0)
        return -errno;
    int count = notes_find_probes(fd, examination->traps, examination->sites);

    examination->count = count > 0 ? count : 0;
    return count < 0 ? count : 0;
}

/* No lock is held meanwhile: the file system may be slow, and it is one user's. */
static int attach_sites(const struct examination *examination, struct attachment **attachment)
{
    struct bpf_program *program = program_named("on_region");
    int result = loader_require(program);

    if (result)
        return result;
    struct attachment *fresh = NEW(struct attachment);

    fresh->device = examination->file.st_dev;
    fresh->inode = examination->file.st_ino;
    fresh->changed = examination->file.st_mtim;
    fresh->traps = examination->traps;
    for (; fresh->count < examination->count; fresh->count++) {
        const struct probe_site *site = &examination->sites[fresh->count];
        LIBBPF_OPTS(bpf_uprobe_opts, options, .ref_ctr_offset = site->semaphore);

        fresh->links[fresh->count] =
            bpf_program__attach_uprobe_opts(program, -1, examination->path, site->offset, &options);
        if (!fresh->links[fresh->count]) {
            int error = errno;

            free_attachment(fresh);
            return -error;
        }
    }
    *attachment = hold_attachment(&examination->file, examination->traps, fresh);
    if (*attachment != fresh)
        free_attachment(fresh);
    return 0;
}

/* Leaves `attachment` NULL if the file has no probe. If it has one in vain, -ECANCELED. */
static int attach_mapping(const struct probe_set *set, int proc, const struct mapping *mapping,
                          const struct credentials *user, struct attachment **attachment,
                          struct failure *failure)
{
    struct examination examination = {.traps = mapping->traps};
    char name[64];

    /* This reaches the very file: in a container, replaced or deleted. */
    snprintf(name, sizeof(name), "map_files/%lx-%lx", mapping->start, mapping->end);
    AUTO_CLOSE int handle = openat(proc, name, O_PATH | O_CLOEXEC);

    if (handle < 0)
        return -errno;
    snprintf(examination.path, sizeof(examination.path), "/proc/self/fd/%d", handle);
    int result = act_as(user, examine, &examination) ? examine(&examination) : 0;

    if (result || !examination.count ||
        (*attachment = hold_attachment(&examination.file, mapping->traps, NULL)))
        return result;
    if (!set->trusts_user_mounts && user_may_stall(handle, proc))
        return fail(failure, ECANCELED,
                    "regions are not recorded: libdftracer lies on FUSE, or on an overlay that "
                    "a user mounted; load it from elsewhere, or have the service's "
                    "probe_user_mounts set");
    if ((result = attach_sites(&examination, attachment)))
        return fail(
            failure, ECANCELED,
            "regions are not recorded: cannot attach to libdftracer's probe: %s; "
            "copy the library to a local disk, or start the program under `dftracer-ctl run`",
            strerror(-result));
    return 0;
}

/* Makes the process the file's known user. Returns whether the set has dealt with it as needed. */
static bool claim_known(struct probe_set *set, const struct mapping *mapping, uint32_t process,
                        bool needs_trap)
{
    LOCKED(&set->mutex);
    struct probed_file *file;
    bool known = false;

    LL_FOREACH (set->files, file) {
        if (file->device == mapping->device && file->inode == mapping->inode) {
            file->user = process;
            file->unused_scans = 0;
            known |= file->traps || !needs_trap;
        }
    }
    return known;
}

static bool remember(struct probe_set *set, const struct mapping *mapping, uint32_t process,
                     struct attachment *attachment)
{
    LOCKED(&set->mutex);
    size_t probed = 0, examined = 0;
    struct probed_file *file;

    LL_FOREACH (set->files, file) {
        if (file->device == mapping->device && file->inode == mapping->inode && attachment &&
            file->attachment == attachment) {
            file->user = process;
            file->unused_scans = 0;
            drop_last_reference(attachment); /* never the last: `file` holds one */
            return true;
        }
        probed += file->attachment != NULL;
        examined++;
    }
    if (attachment ? probed >= PROBED_FILES_MAX : examined >= EXAMINED_FILES_MAX)
        return !attachment;
    file = NEW(struct probed_file);
    *file = (struct probed_file){
        NULL, mapping->device, mapping->inode, attachment, mapping->traps, process, 0};
    LL_PREPEND(set->files, file);
    return true;
}

void probe_set_init(struct probe_set *set, uint32_t recording, bool trusts_user_mounts)
{
    *set = (struct probe_set){.mutex = PTHREAD_MUTEX_INITIALIZER,
                              .recording = recording,
                              .trusts_user_mounts = trusts_user_mounts};
}

static bool holds_owner(const struct mapping *mapping, const struct ring_owners *owners)
{
    for (size_t i = 0; i < owners->count; i++)
        if (owners->probes[i] >= mapping->start && owners->probes[i] < mapping->end)
            return true;
    return false;
}

int probe_set_attach(struct probe_set *set, int proc, uint32_t process, uint64_t where,
                     const struct credentials *user, struct failure *failure)
{
    uint64_t address = where <= RING_ADDRESSES ? ANY_ADDRESS : where;
    struct ring_owners owners = held_rings_take(proc, process, -1);
    AUTO_FCLOSE FILE *maps = proc_fopen(proc, "maps");
    struct mapping mapping;
    int outcome = 0;

    while (next_mapping(maps, &mapping)) {
        struct attachment *attachment = NULL;
        bool has_ring = holds_owner(&mapping, &owners);

        /* A library that greets us is examined afresh: its inode may have been reused. */
        if (address ? address < mapping.start || address >= mapping.end
                    : !mapping.executable || (where == RING_ADDRESSES && !has_ring) ||
                          claim_known(set, &mapping, process, where == ANY_ADDRESS && !has_ring))
            continue;
        mapping.traps = !address && !has_ring;
        int result = attach_mapping(set, proc, &mapping, user, &attachment, failure);

        if (result == -ECANCELED && address)
            return result;
        outcome = result == -ECANCELED ? result : outcome;
        if (address && !result && !attachment)
            return fail(failure, ENOEXEC,
                        "regions are not recorded: the file that holds libdftracer "
                        "has no probe note; do not strip its .note.stapsdt section");
        if (address && result)
            return fail(failure, EIO,
                        "regions are not recorded: cannot read the file that holds libdftracer: %s",
                        strerror(-result));
        if (!result && !remember(set, &mapping, process, attachment)) {
            drop_attachment(attachment);
            return fail(failure, EUSERS,
                        "regions are not recorded: more than %d files hold libdftracer; "
                        "link it as a shared library",
                        PROBED_FILES_MAX);
        }
        if (address)
            return 0;
    }
    return address ? fail(failure, ENOEXEC,
                          "regions are not recorded: no file is mapped at the probe's address")
                   : outcome;
}

static bool is_newcomer(const struct probe_set *set, const struct process_entry *entry,
                        uint64_t since_ns)
{
    int place = kernel_place_of(entry, set->recording);

    return place >= 0 && entry->places[place].was_running &&
           entry->places[place].joined_ns >= since_ns;
}

static bool has_new_ring(const struct process_entry *entry, uint64_t since_ns)
{
    return held_rings_made_ns(entry->serial) > since_ns;
}

void probe_set_follow(struct probe_set *set, bool has_newcomers)
{
    uint64_t since_ns = set->last_look_ns;
    const struct process_entry *entry;
    struct failure failure;
    struct stat owner;

    STORE(set->last_look_ns, now_ns() - ARRIVAL_NS);
    foreach_process_of (recording, entry, set->recording) {
        bool is_new = has_newcomers && is_newcomer(set, entry, since_ns);

        if (!is_new && !has_new_ring(entry, since_ns))
            continue;
        AUTO_CLOSE int proc = kernel_open_process(entry, set->recording);

        if (fstat(proc, &owner) == 0)
            probe_set_attach(set, proc, entry->serial, is_new ? ANY_ADDRESS : RING_ADDRESSES,
                             &(struct credentials){.uid = owner.st_uid, .gid = owner.st_gid},
                             &failure);
    }
}

static bool is_alive(const struct probe_set *set, uint32_t serial)
{
    return kernel_runs_in(kernel_process(serial), set->recording);
}

static bool has_orphans(struct probe_set *set)
{
    LOCKED(&set->mutex);
    struct probed_file *file;

    LL_FOREACH (set->files, file)
        if (file->attachment && !is_alive(set, file->user))
            return true;
    return false;
}

static bool has_unused(struct probe_set *set)
{
    LOCKED(&set->mutex);
    struct probed_file *file;

    LL_FOREACH (set->files, file)
        if (!file->attachment || !is_alive(set, file->user))
            return true;
    return false;
}

bool probe_set_needs_tending(struct probe_set *set, bool has_newcomers)
{
    uint64_t since_ns = LOAD(set->last_look_ns);
    const struct process_entry *entry;

    foreach_process_of (recording, entry, set->recording)
        if (has_new_ring(entry, since_ns) || (has_newcomers && is_newcomer(set, entry, since_ns)))
            return true;
    return has_unused(set);
}

/* Takes out the files with no probe, and those that have gone unused for long enough. */
static struct probed_file *take_unused(struct probe_set *set, bool all)
{
    LOCKED(&set->mutex);
    struct probed_file *file, *following, *unused = NULL;

    LL_FOREACH_SAFE (set->files, file, following) {
        if (all || !file->attachment ||
            (!is_alive(set, file->user) && ++file->unused_scans >= UNUSED_SCANS)) {
            LL_DELETE(set->files, file);
            LL_PREPEND(unused, file);
        }
    }
    return unused;
}

static void release_files(struct probed_file *files)
{
    struct probed_file *file, *following;

    LL_FOREACH_SAFE (files, file, following) {
        drop_attachment(file->attachment);
        free(file);
    }
}

void probe_set_collect(struct probe_set *set)
{
    const struct process_entry *entry;
    struct mapping mapping;

    /* A forked child maps the file without ever greeting us. */
    foreach_process_of (recording, entry, set->recording) {
        if (!has_orphans(set))
            break;
        AUTO_CLOSE int proc = kernel_open_process(entry, set->recording);
        AUTO_FCLOSE FILE *maps = proc_fopen(proc, "maps");

        while (is_alive(set, entry->serial) && next_mapping(maps, &mapping))
            claim_known(set, &mapping, entry->serial, false);
    }
    release_files(take_unused(set, false));
}

void probe_set_release(struct probe_set *set)
{
    release_files(take_unused(set, true));
}
