#include "layouts.h"

#include "agent.h"
#include "ledger.h"

#include <fcntl.h>

#define LAYOUTS_SIZE_MAX (4 << 20) /* for about 10,000 files */
#define ANSWER_SIZE_USUAL 128
#define ANSWER_SIZE_MAX (32 << 10)
#define STUCK_NS (3 * NS_PER_SECOND)

struct layout {
    uint32_t pid;
    char *answer;
    struct layout *prev, *next; /* among the unanswered */
    UT_hash_handle hh;
    uint64_t inode; /* with the path, the key */
    char path[];
};

struct layouts {
    struct credentials user;
    int root;
    struct agent agent;
    uint64_t asked_ns;     /* when the agent got its present question; 0 if it has none */
    pthread_mutex_t mutex; /* guards the rest */
    pthread_cond_t work;
    struct layout *by_key, *unanswered;
    size_t size;
    bool has_thread, has_agent, is_closed;
};

struct layouts *layouts_new(const struct credentials *user, int proc)
{
    struct layouts *layouts = NEW(struct layouts);

    *layouts = (struct layouts){.user = *user,
                                .root = openat(proc, "root", O_PATH | O_CLOEXEC),
                                .agent = NO_AGENT,
                                .mutex = PTHREAD_MUTEX_INITIALIZER,
                                .work = PTHREAD_COND_INITIALIZER};
    layouts->user.groups = must(calloc(user->group_count + 1, sizeof(gid_t)));
    for (size_t i = 0; i < user->group_count; i++)
        layouts->user.groups[i] = user->groups[i];
    return layouts;
}

static void destroy(struct layouts *layouts)
{
    agent_end(&layouts->agent);
    for (struct layout *layout = layouts->by_key; layout; layout = layout->hh.next)
        free(layout->answer);
    TABLE_FREE(layouts->by_key);
    close_fd(&layouts->root);
    free(layouts->user.groups);
    free(layouts);
}

/* The agent is the user's, so what it says is parsed and written anew. */
static char *answer_in(const struct dft_message *reply)
{
    const char *text = dft_message_get(reply, "components") ?: "";
    json_auto_t *components = strlen(text) < ANSWER_SIZE_MAX ? json_loads(text, 0, NULL) : NULL;
    AUTO_FREE char *error =
        format_string("%.100s", dft_message_get(reply, "unknown") ?: "no answer");
    json_auto_t *answer = json_is_array(components) ? json_pack("{sO}", "components", components)
                                                    : json_pack("{so}", "error", json_name(error));

    return must(json_dumps(answer, JSON_COMPACT | JSON_EMBED));
}

static char *ask_agent(struct layouts *layouts, const struct layout *layout)
{
    AUTO_MESSAGE struct dft_message request = {}, reply = {};

    dft_message_add(&request, "path", layout->path);
    dft_message_addf(&request, "inode", "%lu", layout->inode);
    dft_message_addf(&request, "pid", "%u", layout->pid);
    agent_ask(&layouts->agent, &request, NULL, 0, &reply, &(struct failure){});
    return answer_in(&reply);
}

/* Takes the answer to the last question, if there was one. NULL once the recording has ended. */
static struct layout *await_question(struct layouts *layouts, struct layout *last, char *answer)
{
    LOCKED(&layouts->mutex);

    layouts->has_agent = true;
    if (last) {
        layouts->size += strlen(answer) - ANSWER_SIZE_USUAL;
        STORE(last->answer, answer);
        DL_DELETE(layouts->unanswered, last);
    }
    STORE(layouts->asked_ns, 0);
    while (!layouts->unanswered && !layouts->is_closed)
        pthread_cond_wait(&layouts->work, &layouts->mutex);
    STORE(layouts->asked_ns, now_ns());
    return layouts->is_closed ? NULL : layouts->unanswered;
}

static void *run_layouts(void *argument)
{
    struct layouts *layouts = argument;
    char *answer = NULL;

    /* If this fails, so does each question. */
    agent_start_for_layouts(&layouts->agent, &layouts->user, layouts->root);
    for (struct layout *layout = NULL; (layout = await_question(layouts, layout, answer));)
        answer = ask_agent(layouts, layout);
    destroy(layouts);
    return NULL;
}

/* Returns whether it has a thread, which then frees it. */
static bool hand_over(struct layouts *layouts)
{
    LOCKED(&layouts->mutex);

    layouts->is_closed = true;
    if (layouts->has_agent)
        agent_interrupt(&layouts->agent);
    pthread_cond_signal(&layouts->work);
    return layouts->has_thread;
}

void layouts_close(struct layouts *layouts)
{
    if (layouts && !hand_over(layouts))
        destroy(layouts);
}

static bool start_asking(struct layouts *layouts)
{
    if (!layouts->has_thread) {
        STORE(layouts->asked_ns, now_ns());
        layouts->has_thread = !start_thread("dft-layouts", run_layouts, layouts);
    }
    return layouts->has_thread;
}

const struct layout *layouts_ask(struct layouts *layouts, const char *path, uint64_t inode,
                                 uint32_t pid)
{
    size_t length = strlen(path);
    struct layout *layout = must(calloc(1, sizeof(*layout) + length + 1)), *known;
    LOCKED(&layouts->mutex);

    layout->pid = pid;
    layout->inode = inode;
    memcpy(layout->path, path, length + 1);
    HASH_FIND(hh, layouts->by_key, &layout->inode, sizeof(inode) + length, known);
    if (known || layouts->size > LAYOUTS_SIZE_MAX || !start_asking(layouts)) {
        free(layout);
        return known;
    }
    layouts->size += sizeof(*layout) + length + ANSWER_SIZE_USUAL;
    HASH_ADD(hh, layouts->by_key, inode, sizeof(inode) + length, layout);
    DL_APPEND(layouts->unanswered, layout);
    pthread_cond_signal(&layouts->work);
    return layout;
}

const char *layout_answer(const struct layout *layout)
{
    return LOAD(layout->answer);
}

bool layouts_are_stuck(const struct layouts *layouts)
{
    uint64_t asked_ns = LOAD(layouts->asked_ns);

    return asked_ns && now_ns() - asked_ns > STUCK_NS;
}
