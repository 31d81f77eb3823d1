#include "look.h"

#include "extension.h"
#include "loader.h"

#include <bpf/libbpf.h>
#include <stddef.h>
#include <sys/param.h>

static const char bytes[] __attribute__((aligned(8))) =
#include <look_portable.inc>
    ;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct bpf_object *object;
static const struct thread_look *answer;

static void load(void)
{
    object = extension_open("look", bytes, sizeof(bytes) - 1, (const char *[]){"scratches", NULL});
    if (object && !loader_load(object))
        answer = extension_map_table(object, ".data.look", sizeof(*answer));
}

void kernel_prepare_looks(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, load);
}

int kernel_look(int task, int polled_fd, struct thread_look *look)
{
    kernel_prepare_looks();
    LOCKED(&mutex);
    int result = answer ? extension_run(object, task, polled_fd, 0) : -EOPNOTSUPP;

    if (result)
        return result;
    const struct path_bytes *path = &answer->site.target.path;

    memcpy(look, answer,
           offsetof(struct thread_look, path) +
               MIN(path->walked + path->typed, sizeof(look->path)));
    return 0;
}
