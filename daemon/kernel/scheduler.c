#include "scheduler.h"

#include "extension.h"
#include "hooks.h"
#include "images.h"
#include "loader.h"
#include "programs.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <wchar.h>

#define READ_TRIES 1000 /* a hook's CPU may have been taken away by a hypervisor */

static const char modern_object[] __attribute__((aligned(8))) =
#include <scheduler_modern.inc>
    ;
static const char portable_object[] __attribute__((aligned(8))) =
#include <scheduler_portable.inc>
    ;
static const char preemptible_object[] __attribute__((aligned(8))) =
#include <scheduler_preemptible.inc>
    ;

enum { HOOK_CALL_END };

/* In the order of attaching: no sleep is seen to begin before its end can be seen. */
static const struct {
    const char *plain, *with_stacks;
} hooks[] = {
    [HOOK_CALL_END] = {"on_call_end", "on_call_end_with_stacks"},
    {"on_waking", "on_waking"},
    {"on_switch", "on_switch_with_stacks"},
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct bpf_object *object;
static bool has_been_tried, has_stacks;
static struct bpf_link *links[ARRAY_SIZE(hooks)];
static unsigned users;
static const struct scheduler_state *state;
static struct schedule *schedules;

static struct bpf_object *open_variant(void)
{
    static const char *const own_maps[] = {"scratches", "claims", NULL};
    const char *variant = programs_variant();

    if (equals(variant, "modern"))
        return extension_open("scheduler", modern_object, sizeof(modern_object) - 1, own_maps);
    if (equals(variant, "portable"))
        return extension_open("scheduler", portable_object, sizeof(portable_object) - 1, own_maps);
    return equals(variant, "preemptible") ? extension_open("scheduler", preemptible_object,
                                                           sizeof(preemptible_object) - 1, own_maps)
                                          : NULL;
}

static struct bpf_program *hook_at(struct bpf_object *opened, size_t i, bool with_stacks)
{
    return bpf_object__find_program_by_name(opened,
                                            with_stacks ? hooks[i].with_stacks : hooks[i].plain);
}

static bool load(bool with_stacks)
{
    struct bpf_object *opened = open_variant();
    struct bpf_program *program;

    if (!opened)
        return false;
    bpf_object__for_each_program (program, opened)
        bpf_program__set_autoload(program,
                                  with_stacks || equals(bpf_program__name(program), "run_command"));
    for (size_t i = 0; i < ARRAY_SIZE(hooks); i++) {
        bpf_program__set_autoload(hook_at(opened, i, !with_stacks), false);
        bpf_program__set_autoload(hook_at(opened, i, with_stacks), true);
    }
    if (loader_load(opened) || extension_run(opened, SCHEDULER_PREPARE, 0, 0)) {
        loader_close(opened);
        return false;
    }
    state = extension_map_table(opened, ".data.scheduler", sizeof(*state));
    schedules = extension_map_table(opened, "schedules", SCHEDULE_SLOTS * sizeof(*schedules));
    STORE(object, opened);
    if (with_stacks)
        kernel_map_images(opened);
    return true;
}

/* Has the core's hook run the program, or none. A change to this kind of map hides no hook. */
static bool set_call_end_heir(const struct bpf_program *program)
{
    int table = programs_table_fd("call_end_heir"), key = 0;

    return table >= 0 &&
           !(program ? bpf_map_update_elem(table, &key, &(int){bpf_program__fd(program)}, BPF_ANY)
                     : bpf_map_delete_elem(table, &key));
}

static bool attach(size_t hook)
{
    struct bpf_program *program = hook_at(object, hook, has_stacks);

    return (hook == HOOK_CALL_END && set_call_end_heir(program)) ||
           (links[hook] = hook_attach(program));
}

static void detach(void)
{
    for (size_t i = ARRAY_SIZE(hooks); i--; links[i] = NULL)
        bpf_link__destroy(links[i]);
    set_call_end_heir(NULL);
    for (unsigned slot = 0; slot < SCHEDULE_SLOTS; slot++)
        if (LOAD(state->owners[slot]))
            scheduler_forget(slot);
}

int scheduler_acquire(bool needs_stacks)
{
    LOCKED(&mutex);

    if (!has_been_tried && !(has_stacks = load(true)))
        load(false);
    has_been_tried = true;
    if (!object || (needs_stacks && !has_stacks))
        return -EOPNOTSUPP;
    for (size_t i = 0; !users && i < ARRAY_SIZE(hooks); i++) {
        if (!attach(i)) {
            detach();
            return -EOPNOTSUPP;
        }
    }
    users++;
    return 0;
}

void scheduler_release(void)
{
    LOCKED(&mutex);

    if (!--users)
        detach();
}

struct bpf_object *scheduler_object(void)
{
    return LOAD(object);
}

uint32_t scheduler_threads_begun(uint32_t process)
{
    return LOAD(state->threads_begun[PROCESS_SLOT(process)]);
}

_Static_assert(sizeof(wchar_t) == sizeof(state->owners[0]), "wmemchr scans them");

unsigned scheduler_next_slot(uint32_t process, unsigned slot)
{
    const wchar_t *owners = (const wchar_t *)state->owners;
    const wchar_t *at = wmemchr(owners + slot, process, SCHEDULE_SLOTS - slot);

    return at ? at - owners : SCHEDULE_SLOTS;
}

void scheduler_read(unsigned slot, struct schedule *copy)
{
    for (int tries = 0; tries < READ_TRIES; tries++) {
        uint32_t version = LOAD(schedules[slot].version);

        memcpy(copy, &schedules[slot], sizeof(*copy));
        __atomic_thread_fence(__ATOMIC_ACQUIRE);
        if (version % 2 == 0 && LOAD(schedules[slot].version) == version)
            return;
    }
}

void scheduler_note_taken(unsigned slot, unsigned sum, uint32_t count)
{
    STORE(schedules[slot].counts_taken[sum], count);
}

void scheduler_watch(int task, uint32_t process)
{
    extension_run(object, SCHEDULER_WATCH, task, process);
}

bool scheduler_measure(unsigned slot)
{
    return extension_run(object, SCHEDULER_MEASURE, slot, 0) != -ESRCH;
}

void scheduler_forget(unsigned slot)
{
    extension_run(object, SCHEDULER_RELEASE, slot, 0);
}
