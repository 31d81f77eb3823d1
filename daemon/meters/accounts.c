/* What is past a limit goes under OTHER_NAME, so that totals stay exact. */
#include "accounts.h"

#include <sys/param.h>
#include <utlist.h>

#define JOBS_MAX 256
#define USER_JOBS_MAX 128
#define ACCOUNTS_MAX 512
#define USER_ACCOUNTS_MAX 256
#define JOB_ACCOUNTS_MAX 16
#define MOUNTS_MAX 64
#define USER_MOUNTS_MAX 32 /* a user can make mounts of their own */

struct metered_mount {
    struct metered_mount *prev, *next;
    unsigned accounts;
    uint32_t first_uid;
    struct mount_reading reading;
};

struct account {
    struct account *next;
    struct metered_mount *mount;
    struct call_counts of[CALL_CLASSES];
    struct stalls {
        uint64_t calls, longest_ns;
    } noted, published;
};

struct metered_job {
    struct metered_job *prev, *next;
    char id[JOB_VALUE_MAX];
    uint32_t uid;
    unsigned holders, account_count;
    uint64_t ended_ns;
    struct account *accounts;
};

bool meters_are_on;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct metered_job *jobs;
static struct metered_mount *mounts;
static size_t mount_count;
static uint64_t linger_ns = 30 * NS_PER_SECOND;

void meters_enable(void)
{
    meters_are_on = true;
}

void meters_set_linger(uint64_t ns)
{
    linger_ns = ns;
}

static void remove_job(struct metered_job *job)
{
    struct account *account, *following;

    LL_FOREACH_SAFE (job->accounts, account, following) {
        if (!--account->mount->accounts) {
            DL_DELETE(mounts, account->mount);
            mount_count--;
            free(account->mount);
        }
        free(account);
    }
    DL_DELETE(jobs, job);
    free(job);
}

static void remove_ended_jobs(void)
{
    struct metered_job *job, *following;
    uint64_t time_ns = now_ns();

    DL_FOREACH_SAFE (jobs, job, following)
        if (!job->holders && (!job->accounts || time_ns - job->ended_ns >= linger_ns))
            remove_job(job);
}

struct census {
    size_t jobs, accounts, own_jobs, own_accounts;
};

static struct census take_census(uint32_t uid)
{
    struct census census = {};

    for (const struct metered_job *job = jobs; job; job = job->next) {
        census.jobs++;
        census.accounts += job->account_count;
        census.own_jobs += job->uid == uid;
        census.own_accounts += job->uid == uid ? job->account_count : 0;
    }
    return census;
}

static struct metered_job *look_up_job(const char *id, uint32_t uid)
{
    struct metered_job *job = jobs;

    while (job && (job->uid != uid || !equals(job->id, id)))
        job = job->next;
    return job;
}

struct metered_job *metered_job_hold(const char *id, uint32_t uid)
{
    LOCKED(&mutex);
    struct metered_job *job = look_up_job(id, uid);

    if (!job) {
        remove_ended_jobs();
        struct census census = take_census(uid);

        /* Each user may have one, whatever the others have taken. */
        if (census.own_jobs >= (census.jobs < JOBS_MAX ? USER_JOBS_MAX : 1)) {
            id = OTHER_NAME;
            job = look_up_job(id, uid);
        }
    }
    if (!job) {
        job = NEW(struct metered_job);
        snprintf(job->id, sizeof(job->id), "%s", id);
        job->uid = uid;
        DL_APPEND(jobs, job);
    }
    job->holders++;
    return job;
}

void metered_job_drop(struct metered_job *job)
{
    LOCKED(&mutex);

    job->holders--;
    job->ended_ns = now_ns();
}

static struct metered_mount *look_up_mount(const char *name, const char *fstype)
{
    struct metered_mount *mount = mounts;

    while (mount && !(equals(mount->reading.mount, name) && equals(mount->reading.fstype, fstype)))
        mount = mount->next;
    return mount;
}

/* Containers may have different file systems at one path, but a job's labels have only the path. */
static struct account *look_up_account(const struct metered_job *job, const char *name)
{
    struct account *account = job->accounts;

    while (account && !equals(account->mount->reading.mount, name))
        account = account->next;
    return account;
}

static bool may_add_mount(uint32_t uid)
{
    size_t own = 0;

    for (const struct metered_mount *mount = mounts; mount; mount = mount->next)
        own += mount->first_uid == uid;
    return mount_count < MOUNTS_MAX && own < USER_MOUNTS_MAX;
}

static bool has_room(const struct metered_job *job, const char *name, const char *fstype)
{
    struct census census = take_census(job->uid);

    return job->account_count < JOB_ACCOUNTS_MAX && census.accounts < ACCOUNTS_MAX &&
           census.own_accounts < USER_ACCOUNTS_MAX &&
           (look_up_mount(name, fstype) || may_add_mount(job->uid));
}

static struct account *add_account(struct metered_job *job, const char *name, const char *fstype)
{
    struct account *account = NEW(struct account);
    struct metered_mount *mount = look_up_mount(name, fstype);

    if (!mount) {
        mount = NEW(struct metered_mount);
        mount->first_uid = job->uid;
        snprintf(mount->reading.mount, sizeof(mount->reading.mount), "%s", name);
        snprintf(mount->reading.fstype, sizeof(mount->reading.fstype), "%s", fstype);
        DL_APPEND(mounts, mount);
        mount_count++;
    }
    mount->accounts++;
    account->mount = mount;
    LL_APPEND(job->accounts, account);
    job->account_count++;
    return account;
}

struct account *account_find(struct metered_job *job, const char *path, size_t length,
                             const char *fstype)
{
    char name[MOUNT_NAME_MAX];

    name_shorten(name, path, length);
    LOCKED(&mutex);
    struct account *account = look_up_account(job, name);

    if (account)
        return account;
    if (length && has_room(job, name, fstype))
        return add_account(job, name, fstype);
    return look_up_account(job, OTHER_NAME) ?: add_account(job, OTHER_NAME, "");
}

void account_add(struct account *account, const struct call_counts counts[CALL_CLASSES],
                 const struct latencies latencies[CALL_CLASSES])
{
    LOCKED(&mutex);

    for (int op = 0; op < CALL_CLASSES; op++) {
        struct latencies *total = &account->mount->reading.of[op];

        call_counts_add(&account->of[op], &counts[op]);
        total->ns += latencies[op].ns;
        for (int bucket = 0; bucket < LATENCY_BUCKETS; bucket++)
            total->calls[bucket] += latencies[op].calls[bucket];
    }
}

void account_note_stall(struct account *account, uint64_t ns)
{
    LOCKED(&mutex);

    account->noted = (struct stalls){account->noted.calls + 1, MAX(account->noted.longest_ns, ns)};
}

void meters_publish_stalls(void)
{
    LOCKED(&mutex);

    for (struct metered_job *job = jobs; job; job = job->next) {
        for (struct account *account = job->accounts; account; account = account->next) {
            account->published = account->noted;
            account->noted = (struct stalls){};
        }
    }
}

struct meter_reading *meters_read(size_t *count)
{
    LOCKED(&mutex);

    remove_ended_jobs();
    struct meter_reading *readings = must(calloc(take_census(0).accounts + 1, sizeof(*readings)));

    *count = 0;
    for (const struct metered_job *job = jobs; job; job = job->next) {
        for (const struct account *account = job->accounts; account; account = account->next) {
            struct meter_reading *reading = &readings[(*count)++];

            *reading = (struct meter_reading){.uid = job->uid,
                                              .has_ended = !job->holders,
                                              .stalled_calls = account->published.calls,
                                              .longest_stall_ns = account->published.longest_ns};
            memcpy(reading->job_id, job->id, sizeof(job->id));
            memcpy(reading->mount, account->mount->reading.mount, sizeof(reading->mount));
            memcpy(reading->fstype, account->mount->reading.fstype, sizeof(reading->fstype));
            memcpy(reading->of, account->of, sizeof(reading->of));
        }
    }
    return readings;
}

struct mount_reading *meters_read_mounts(size_t *count)
{
    LOCKED(&mutex);
    struct mount_reading *readings = must(calloc(mount_count + 1, sizeof(*readings)));

    *count = 0;
    for (const struct metered_mount *mount = mounts; mount; mount = mount->next)
        readings[(*count)++] = mount->reading;
    return readings;
}
