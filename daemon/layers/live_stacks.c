#include "live_stacks.h"

#include "daemon/unwinding/unwinder.h"
#include "daemon/unwinding/visit.h"

#include <sys/param.h>

#define LEAST_PATIENCE_NS (150 * NS_PER_MS)

struct live_stacks {
    uint64_t deadline_ns, patience_ns, images;
    struct unwinder unwinder; /* of the last process's user */
};

struct live_stacks *live_stacks_open(uint64_t deadline_ns)
{
    struct live_stacks *live = NEW(struct live_stacks);

    live->deadline_ns = deadline_ns;
    live->patience_ns = MAX(LEAST_PATIENCE_NS, (deadline_ns - MIN(deadline_ns, now_ns())) / 5);
    live->unwinder = unwinder_for(&(struct image_user){}, live->patience_ns);
    return live;
}

void live_stacks_close(struct live_stacks *live)
{
    unwinder_end(&live->unwinder);
    free(live);
}

static void read_thread(struct live_stacks *live, struct image *image, struct live_thread *thread)
{
    size_t size = sizeof(struct stack_request) + thread->copy_size;
    AUTO_FREE struct stack_request *request = must(calloc(1, PADDED(size)));
    struct unwound unwound;

    *request = (struct stack_request){
        .image = image->id,
        .size = size,
        .thread_pointer = thread->thread_pointer,
        .futex = thread->futex,
        .stack_start = thread->copy_start,
        .mappings = image->known,
        .has_registers = thread->has_registers,
        .registers = thread->registers,
    };
    if (thread->copy)
        memcpy(request + 1, thread->copy, thread->copy_size);
    unwinder_unwind(&live->unwinder, image, PARCEL_THREAD, &request, 1, &unwound);
    thread->stack = unwound.text;
    thread->is_cut = unwound.answer.is_cut;
    thread->waits_for_gil = unwound.answer.waits_for_gil;
    thread->holder_tid = unwound.answer.holder_tid;
    thread->holder_thread_pointer = unwound.answer.holder_thread_pointer;
}

char *live_stacks_read(struct live_stacks *live, int proc, struct live_thread *threads,
                       size_t count)
{
    struct image_user user;

    for (size_t i = 0; i < count; i++) {
        threads[i].stack = NULL;
        threads[i].waits_for_gil = false;
        threads[i].holder_thread_pointer = threads[i].holder_tid = threads[i].is_cut = 0;
    }
    if (now_ns() >= live->deadline_ns || visit_find_user(proc, &user))
        return NULL;
    if (!is_same_user(&user, &live->unwinder.user)) {
        unwinder_end(&live->unwinder);
        live->unwinder = unwinder_for(&user, live->patience_ns);
    }
    live->unwinder.deadline_ns = live->deadline_ns;
    struct image *image = image_new(++live->images, &user, proc, live->patience_ns);
    bool is_mapped = image_catch_up(image, 1);

    for (size_t i = 0; is_mapped && i < count && now_ns() < live->deadline_ns; i++)
        read_thread(live, image, &threads[i]);
    char *note = image->note ? copy_string(image->note) : NULL;

    image_free(image); /* the unwinder keeps its files open for the next */
    return note;
}
