#include "with_blocks.h"

#include "events.h"

#include "lib/emit.h"

/* How many calls of start() may wait for their stop() in one thread or task. */
#define STARTS_KEPT 256
#define BUCKET_BITS 11

/*
 * A block is filed under each of these, from the most telling to the least, so that finding one
 * costs the same however many are open. The frame tells apart threads, tasks and generators alike.
 * For a start(), the task or else the thread takes the frame's place.
 */
enum key { FRAME, TASK, THREAD, KEY_COUNT };

/* The open blocks of one dft_fn. */
struct blocks {
    PyObject ob_base;
    struct node *all;
};

struct block {
    struct node filed[KEY_COUNT];
    uintptr_t keys[KEY_COUNT]; /* 0 where it has none */
    struct node sibling;
    const struct blocks *owner;
    PyObject *frame; /* held, so that no other frame gets its address; NULL for a start() */
    struct level *level;
    uint64_t start_ns;
    unsigned earlier_starts;
    bool is_flushed;
};

static struct node *buckets[KEY_COUNT][1 << BUCKET_BITS];

static struct {
    PyObject *name, *asyncio, *running_loop, *current_task;
} names;

static struct node **bucket(const struct blocks *owner, enum key kind, uintptr_t key)
{
    return &buckets[kind][((uintptr_t)owner * 31 + key) * 0x9e3779b97f4a7c15 >> (64 - BUCKET_BITS)];
}

static struct block *block_at(struct node *node, enum key kind)
{
    return OWNER_OF(node - kind, struct block, filed);
}

static struct block *latest(const struct blocks *owner, enum key kind, uintptr_t key)
{
    for (struct node *node = key ? *bucket(owner, kind, key) : NULL; node; node = node->next) {
        struct block *block = block_at(node, kind);

        if (block->owner == owner && block->keys[kind] == key)
            return block;
    }
    return NULL;
}

static PyObject *running_task(void)
{
    RELEASED PyObject *asyncio =
        share(PyDict_GetItemWithError(PyImport_GetModuleDict(), names.asyncio));
    RELEASED PyObject *loop =
        asyncio ? PyObject_CallMethodObjArgs(asyncio, names.running_loop, NULL) : NULL;

    if (!loop || loop == Py_None)
        return NULL;
    return PyObject_CallMethodObjArgs(asyncio, names.current_task, loop, NULL);
}

static bool read_keys(PyObject *frame, uintptr_t keys[KEY_COUNT])
{
    RELEASED PyObject *task = Py_IsInitialized() ? running_task() : NULL;

    keys[THREAD] = (uintptr_t)pthread_self();
    keys[TASK] = task && task != Py_None ? (uintptr_t)task ^ keys[THREAD] : 0;
    keys[FRAME] = frame ? (uintptr_t)frame : (keys[TASK] ?: keys[THREAD]) | 1;
    /* Another thread is still importing asyncio, or the name is a module of the program's. */
    return !PyErr_Occurred() || forgive_error();
}

static bool find(const struct blocks *owner, PyObject *frame, struct block **found)
{
    uintptr_t keys[KEY_COUNT];

    *found = latest(owner, FRAME, (uintptr_t)frame);
    if (*found || !owner->all)
        return true;
    if (!read_keys(frame, keys))
        return false;
    for (enum key kind = FRAME; kind < KEY_COUNT && !*found; kind++)
        *found = latest(owner, kind, keys[kind]);
    return true;
}

static void unfile(struct block *block)
{
    for (enum key kind = FRAME; kind < KEY_COUNT; kind++)
        list_remove(&block->filed[kind]);
    list_remove(&block->sibling);
}

static void free_block(struct block *block)
{
    Py_DECREF((PyObject *)block->level);
    Py_XDECREF(block->frame);
    PyMem_Free(block);
}

/* Once Python runs, a finalizer or another thread may end the block, so this takes what it needs.
 */
static bool record(PyObject *tracer, const struct block *block, PyObject *tags, bool is_over)
{
    if (!dft_recording())
        return true;

    uint64_t end_ns = is_over ? dft_now_ns() : 0;
    struct event event = {.level = block->level, .start_ns = block->start_ns, .last = tags};
    RELEASED PyObject *level = share((PyObject *)block->level);
    RELEASED PyObject *name = PyObject_GetAttr(tracer, names.name);
    SETTINGS *settings = name ? settings_of(tracer) : NULL;

    if (!settings)
        return false;
    event.name = name;
    event.settings = settings;
    return !settings->is_enabled || (is_over ? write_event(&event, end_ns) : show_event(&event));
}

static struct block *add_block(struct blocks *owner, PyObject *frame,
                               const uintptr_t keys[KEY_COUNT])
{
    struct level *level = level_open(!frame);
    struct block *block = level ? PyMem_Malloc(sizeof(*block)) : NULL;

    if (level && !block) {
        level_close(level);
        Py_DECREF((PyObject *)level);
        PyErr_NoMemory();
    }
    if (!block)
        return NULL;
    *block = (struct block){.owner = owner, .frame = share(frame), .level = level};
    for (enum key kind = FRAME; kind < KEY_COUNT; kind++) {
        block->keys[kind] = keys[kind];
        if (keys[kind])
            list_add(bucket(owner, kind, keys[kind]), &block->filed[kind]);
    }
    list_add(&owner->all, &block->sibling);
    block->start_ns = dft_now_ns();
    return block;
}

static bool end_block(struct blocks *owner, PyObject *tracer, PyObject *frame, PyObject *tags)
{
    struct block *block;

    if (!find(owner, frame, &block))
        return false;
    if (!block)
        return true;
    unfile(block);

    bool is_written = block->is_flushed || record(tracer, block, tags, true);
    level_close(block->level);
    free_block(block);
    return is_written;
}

static PyObject *enter(struct blocks *owner, PyObject *const *arguments, Py_ssize_t count)
{
    uintptr_t keys[KEY_COUNT];

    if (!has_arguments(count, 2) || !read_keys(arguments[1], keys))
        return NULL;

    struct block *block = add_block(owner, arguments[1], keys);
    return none_if(block && record(arguments[0], block, NULL, false));
}

static PyObject *leave(struct blocks *owner, PyObject *const *arguments, Py_ssize_t count)
{
    return none_if(has_arguments(count, 3) &&
                   end_block(owner, arguments[0], arguments[1], arguments[2]));
}

/* A loader may leave its last start() open, and count on the next to take its place. */
static PyObject *start(struct blocks *owner, PyObject *tracer)
{
    uintptr_t keys[KEY_COUNT];

    if (!read_keys(NULL, keys))
        return NULL;

    struct block *earlier = latest(owner, FRAME, keys[FRAME]);
    unsigned earlier_starts = earlier ? Py_MIN(earlier->earlier_starts + 1, STARTS_KEPT) : 0;

    if (earlier)
        level_close(earlier->level);
    if (earlier && earlier->earlier_starts == STARTS_KEPT) {
        unfile(earlier);
        free_block(earlier);
    }

    struct block *block = add_block(owner, NULL, keys);
    if (!block)
        return NULL;
    block->earlier_starts = earlier_starts;
    return none_if(record(tracer, block, NULL, false));
}

static PyObject *stop(struct blocks *owner, PyObject *tracer)
{
    return none_if(end_block(owner, tracer, NULL, NULL));
}

/* Both return whether there was a block. */
static PyObject *flush_or_reset(struct blocks *owner, PyObject *const *arguments, Py_ssize_t count,
                                bool is_flush)
{
    struct block *block;

    if (!has_arguments(count, 2) || !find(owner, arguments[1], &block))
        return NULL;
    if (!block)
        return share(Py_False);

    struct level *level = block->level;
    RELEASED PyObject *held = share((PyObject *)level);

    block->is_flushed = is_flush;
    if (!is_flush) {
        level_hide(level);
        block->start_ns = dft_now_ns();
    }
    if (!record(arguments[0], block, NULL, is_flush))
        return NULL;
    if (is_flush)
        level_hide(level);
    return share(Py_True);
}

static PyObject *flush(struct blocks *owner, PyObject *const *arguments, Py_ssize_t count)
{
    return flush_or_reset(owner, arguments, count, true);
}

static PyObject *reset(struct blocks *owner, PyObject *const *arguments, Py_ssize_t count)
{
    return flush_or_reset(owner, arguments, count, false);
}

void hide_unstopped_starts(void)
{
    for (size_t at = 0; at < 1 << BUCKET_BITS; at++) {
        for (struct node *node = buckets[THREAD][at]; node; node = node->next) {
            if (!block_at(node, THREAD)->frame)
                level_hide(block_at(node, THREAD)->level);
        }
    }
}

static int visit_blocks(struct blocks *owner, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE((PyObject *)owner));
    for (struct node *node = owner->all; node; node = node->next)
        Py_VISIT(OWNER_OF(node, struct block, sibling)->frame);
    return 0;
}

/* Nothing can end these any more. At shutdown, though, a `with` block was open at exit. */
static int abandon_blocks(struct blocks *owner)
{
    while (owner->all) {
        struct block *block = OWNER_OF(owner->all, struct block, sibling);

        unfile(block);
        if (!block->frame || Py_IsInitialized())
            level_close(block->level);
        free_block(block);
    }
    return 0;
}

static void free_blocks(struct blocks *owner)
{
    PyObject_GC_UnTrack(owner);
    abandon_blocks(owner);
    free_instance(owner, PyObject_GC_Del);
}

static PyMethodDef methods[] = {
    {"enter", FASTCALL_METHOD(enter), NULL},
    {"leave", FASTCALL_METHOD(leave), NULL},
    {"start", (PyCFunction)start, METH_O, NULL},
    {"stop", (PyCFunction)stop, METH_O, NULL},
    {"flush", FASTCALL_METHOD(flush), NULL},
    {"reset", FASTCALL_METHOD(reset), NULL},
    {0},
};

static PyType_Spec spec = {
    .name = "dftracer._native.Blocks",
    .basicsize = sizeof(struct blocks),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .slots = (PyType_Slot[]){{Py_tp_dealloc, free_blocks},
                             {Py_tp_traverse, visit_blocks},
                             {Py_tp_clear, abandon_blocks},
                             {Py_tp_methods, methods},
                             {0}},
};

bool with_blocks_init(PyObject *module)
{
    return intern(&names.name, "_name") && intern(&names.asyncio, "asyncio") &&
           intern(&names.running_loop, "_get_running_loop") &&
           intern(&names.current_task, "current_task") && add_type(module, &spec);
}
