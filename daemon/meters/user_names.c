#include "user_names.h"

#include "lib/base/deadline.h"
#include "lib/base/hash_table.h"

#include <pwd.h>

#define ROUND_PATIENCE_NS (2 * NS_PER_SECOND)
#define NOBODYS_WORK ((uid_t)-1) /* no user is to be refused because the directory hangs */

struct user {
    uint64_t uid;
    UT_hash_handle hh;
    bool was_asked_for;
    char name[64];
};

static struct user *users;
static uint64_t deadline_ns;

void user_names_begin_round(void)
{
    struct user *user, *following;

    HASH_ITER (hh, users, user, following) {
        if (user->was_asked_for) {
            user->was_asked_for = false;
        } else {
            HASH_DEL(users, user);
            free(user);
        }
    }
    deadline_ns = now_ns() + ROUND_PATIENCE_NS;
}

static void look_up(void *argument)
{
    struct user *user = argument;
    struct passwd entry, *found = NULL;
    char room[16 << 10];

    getpwuid_r(user->uid, &entry, room, sizeof(room), &found);
    if (found && strlen(found->pw_name) < sizeof(user->name))
        strcpy(user->name, found->pw_name);
}

/* Two uids of one name would give one series twice, and the collector would refuse the file. */
static bool is_ambiguous(const char *name)
{
    for (const struct user *user = users; user; user = user->hh.next)
        if (equals(user->name, name))
            return true;
    return !name[strspn(name, "0123456789")];
}

static struct user *add_user(uint32_t uid)
{
    struct user *user = NEW(struct user);
    uint64_t time_ns = now_ns();

    user->uid = uid;
    if (time_ns < deadline_ns && !overdue_work_of(NOBODYS_WORK) &&
        !finishes_within(deadline_ns - time_ns, NOBODYS_WORK, look_up, free, user)) {
        user = NEW(struct user);
        user->uid = uid;
    }
    if (is_ambiguous(user->name))
        snprintf(user->name, sizeof(user->name), "%u", uid);
    TABLE_ADD(users, uid, user);
    return user;
}

const char *user_name(uint32_t uid)
{
    struct user *user;

    TABLE_FIND(users, uid, user);
    user = user ?: add_user(uid);
    user->was_asked_for = true;
    return user->name;
}
