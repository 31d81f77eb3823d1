#include "job_note.h"

#include "lib/base/proc.h"
#include "lib/base/values.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#define NOTE_SIZE_MAX (PATH_MAX + 512)
#define ROOT_CGROUP_INODE 1
#define START_TIME_FIELD 22 /* of /proc/PID/stat */
#define UNFINISHED_SECONDS 60

int job_notes_open(const char *socket, bool create)
{
    AUTO_FREE char *path = format_string("%s.jobs", socket);
    struct stat status;

    if (create && mkdir(path, 0700) && errno != EEXIST)
        return -errno;
    AUTO_CLOSE int folder = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

    if (folder < 0 || fstat(folder, &status))
        return -errno;
    return status.st_uid || status.st_mode & 077 ? -EPERM : take_fd(&folder);
}

static bool has_number(const struct dft_message *fields, const char *key, uint64_t most,
                       uint64_t *number)
{
    return parse_count(dft_message_get(fields, key) ?: "", number) == 0 && *number <= most;
}

int job_note_parse(const struct dft_message *fields, struct job_note *note, struct failure *failure)
{
    const char *cgroup = dft_message_get(fields, "cgroup");
    uint64_t job, uid, gid, pid = 0;

    if (!has_number(fields, "job", UINT32_MAX, &job) ||
        !has_number(fields, "uid", UINT32_MAX - 1, &uid) ||
        !has_number(fields, "gid", UINT32_MAX - 1, &gid))
        return fail(failure, EINVAL, "a job needs job=, uid= and gid=, each a number");
    if (cgroup ? cgroup[0] != '/' || strlen(cgroup) >= PATH_MAX
               : !has_number(fields, "pid", INT_MAX, &pid))
        return fail(failure, EINVAL, "a job needs cgroup=/PATH or pid=PID");
    *note = (struct job_note){.job = job, .uid = uid, .gid = gid, .pid = pid};
    note->opts_out = equals(dft_message_get(fields, "opt_out"), "1");
    snprintf(note->cgroup, sizeof(note->cgroup), "%s", cgroup ?: "");
    snprintf(note->partition, sizeof(note->partition), "%s",
             dft_message_get(fields, "partition") ?: "");
    has_number(fields, "birth", UINT64_MAX, &note->birth);
    has_number(fields, "since_ns", UINT64_MAX, &note->since_ns);
    return 0;
}

int job_note_read(int folder, const char *name, struct job_note *note, struct failure *failure)
{
    char bytes[NOTE_SIZE_MAX];
    ssize_t size = strchr(name, '/') ? -ENOENT : proc_read(folder, name, bytes, sizeof(bytes));

    if (size <= 0 || bytes[size - 1])
        return fail(failure, ENOENT, "there is no whole note \"%.64s\" of a job", name);
    return job_note_parse(&(struct dft_message){.fields = bytes, .length = size}, note, failure);
}

static int open_cgroup(const char *path, uint64_t *birth)
{
    AUTO_CLOSE int cgroup = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct statfs system;
    struct stat status;

    if (cgroup < 0 || fstatfs(cgroup, &system) || fstat(cgroup, &status))
        return errno == ENOENT ? -ESRCH : -errno;
    *birth = status.st_ino;
    return (system.f_type == CGROUP_SUPER_MAGIC || system.f_type == CGROUP2_SUPER_MAGIC) &&
                   (uint32_t)status.st_ino != ROOT_CGROUP_INODE
               ? take_fd(&cgroup)
               : -ESRCH;
}

static int open_process(pid_t pid, uint64_t *birth)
{
    AUTO_CLOSE int proc = proc_open(pid);
    struct proc_status status;
    char text[1024];

    if (proc_read_status(proc, &status) || status.is_dead ||
        proc_read(proc, "stat", text, sizeof(text)) <= 0)
        return -ESRCH;
    const char *at = strrchr(text, ')');

    for (int field = 2; at && field < START_TIME_FIELD; field++)
        at = strchr(at + 1, ' ');
    *birth = at ? strtoull(at, NULL, 10) : 0;
    return take_fd(&proc);
}

static int open_by_name(const struct job_note *note, uint64_t *birth)
{
    return *note->cgroup ? open_cgroup(note->cgroup, birth) : open_process(note->pid, birth);
}

int job_note_open_target(const struct job_note *note)
{
    uint64_t birth = 0;
    AUTO_CLOSE int target = open_by_name(note, &birth);

    return target < 0 ? target : birth == note->birth ? take_fd(&target) : -ESRCH;
}

/* The lock belongs to the open file, so it also goes if the holder is killed. */
static int set_lock(int fd, short type)
{
    return fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = type});
}

int job_note_leave(int folder, struct job_note *note, char name[NOTE_NAME_MAX])
{
    AUTO_MESSAGE struct dft_message fields = {};
    AUTO_CLOSE int target = open_by_name(note, &note->birth);

    if (target < 0)
        return target;
    note->since_ns = clock_ns(CLOCK_REALTIME);
    snprintf(name, NOTE_NAME_MAX, "%u-%d-%lu", note->job, note->pid, note->birth);
    dft_message_addf(&fields, "job", "%u", note->job);
    dft_message_addf(&fields, "uid", "%u", note->uid);
    dft_message_addf(&fields, "gid", "%u", note->gid);
    dft_message_addf(&fields, "opt_out", "%d", note->opts_out);
    dft_message_add(&fields, "partition", note->partition);
    if (*note->cgroup)
        dft_message_add(&fields, "cgroup", note->cgroup);
    dft_message_addf(&fields, "pid", "%d", note->pid);
    dft_message_addf(&fields, "birth", "%lu", note->birth);
    dft_message_addf(&fields, "since_ns", "%lu", note->since_ns);
    AUTO_CLOSE int fd = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    if (fd < 0)
        return -errno;
    errno = ENOSPC;
    if (!set_lock(fd, F_WRLCK) && write(fd, fields.fields, fields.length) == (ssize_t)fields.length)
        return take_fd(&fd);
    int error = errno;

    unlinkat(folder, name, 0);
    return -error;
}

/* Unlocked first: the service looks as soon as the file is closed. */
void job_note_release(int *fd)
{
    if (*fd >= 0)
        set_lock(*fd, F_UNLCK);
    close_fd(fd);
}

bool job_note_is_held(int folder, const char *name)
{
    AUTO_CLOSE int fd = openat(folder, name, O_RDONLY | O_CLOEXEC);
    struct flock lock = {.l_type = F_RDLCK};

    return fd >= 0 && fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

static void review(int folder, const char *name,
                   void (*visit)(const char *name, const struct job_note *note))
{
    struct failure ignored;
    struct job_note note = {};
    struct stat status;

    if (job_note_read(folder, name, &note, &ignored)) {
        if (!fstatat(folder, name, &status, 0) && time(NULL) - status.st_mtime > UNFINISHED_SECONDS)
            unlinkat(folder, name, 0);
        return;
    }
    AUTO_CLOSE int target = job_note_open_target(&note);

    if (target == -ESRCH)
        unlinkat(folder, name, 0);
    else if (visit)
        visit(name, &note);
}

void job_notes_review(int folder, void (*visit)(const char *name, const struct job_note *note))
{
    int fd = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSEDIR DIR *list = fd < 0 ? NULL : fdopendir(fd);

    for (struct dirent *entry; list && (entry = readdir(list));)
        if (entry->d_name[0] != '.')
            review(folder, entry->d_name, visit);
}
