#include "call_event.h"

#include "daemon/capture/trailer.h"
#include "daemon/meters/meters.h"
#include "daemon/recording/deliver.h"
#include "lib/base/path.h"
#include "plain_calls.h"
#include "stacks.h"

#include <sys/mman.h>

#define IORING_FSYNC_DATASYNC 1

int call_read(struct process *process, const struct call_record *record, size_t fixed_size,
              size_t size, struct call_facts *call, struct target targets[2])
{
    struct trailer trailer = trailer_of(record, size, fixed_size);
    const struct syscall_row *row = syscall_row(record->header.nr);
    const char *paths[2], *text;

    for (int side = 0; side < 2; side++) {
        paths[side] = trailer.at;
        trailer_skip_path(&trailer, &record->target[side].path);
    }
    text = trailer.at;
    trailer_skip(&trailer, record->text_size, true);
    if (trailer.left < 0 || !row)
        return -EINVAL;
    *call = (struct call_facts){
        .row = row,
        .operation = NULL,
        .tid = {record->header.tid[0], record->header.tid[1]},
        .flags = record->header.flags,
        .start_ns = record->start_ns,
        .end_ns = record->end_ns,
        .ret = record->ret,
        .count = record->count,
        .storage_bytes = record->storage_bytes,
        .args = record->args,
        .targets = targets,
        .offsets = {record->target[0].offset, record->target[1].offset},
        .text = record->text_size ? text : NULL,
        .sums = NULL,
    };
    targets[1] = (struct target){};
    /* A chdir's second target is the folder that it is about to announce. */
    return process_find_target(process, &record->target[0], paths[0], &targets[0])
               ?: row->kind == CALL_CHDIR
                  ? 0
                  : process_find_target(process, &record->target[1], paths[1], &targets[1]);
}

static const char *name_of(const struct call_facts *call, int side)
{
    const struct syscall_row *row = call->row;

    if (side)
        return "write";
    if (row->args[2].role == ROLE_REMOVE_FLAGS && (call->args[2] & AT_REMOVEDIR))
        return "rmdir";
    if (!call->operation)
        return row->name;
    if (row->traits & TRAIT_TRANSFERS)
        return row->kind == CALL_READ ? "pread" : "pwrite";
    return equals(row->name, "fsync") && (call->args[1] & IORING_FSYNC_DATASYNC) ? "fdatasync"
                                                                                 : row->name;
}

/* The true name of a synchronous call, where the trace gives it another. */
static const char *syscall_of(const struct call_facts *call, const char *name)
{
    const struct syscall_row *row = call->row;
    bool same = name == row->name ? row->has_one_name : equals(name, row->syscall);

    return same || call->operation ? NULL : row->syscall;
}

/* Returns whether the trace has that argument. */
static bool describe_argument(const struct call_facts *call, int index, int side, struct arg *arg)
{
    uint64_t value = call->args[index];

    *arg = (struct arg){.key = call->row->args[index].key,
                        .key_length = call->row->args[index].key_length,
                        .integer = (int)value};
    switch (call->row->args[index].role) {
    case ROLE_FD:
        return !side;
    case ROLE_FD2:
        return side;
    case ROLE_MODE:
        arg->integer = (unsigned)value;
        return open_creates(call->args[index - 1]);
    case ROLE_UINT:
        arg->integer = (unsigned)value;
        return true;
    case ROLE_LONG:
        arg->integer = value;
        return true;
    case ROLE_TEXT:
        arg->type = ARG_TEXT;
        return (arg->text = call->text);
    default:
        return true;
    }
}

/* As PyTorch's workers, MPI and semaphores do. No data is read that way. */
static bool is_shared_memory(const struct call_facts *call)
{
    const struct file *file = call->targets[0].file;

    return file && call->args && (call->args[2] & PROT_WRITE) && (call->args[3] & MAP_SHARED) &&
           path_is_within(file->names[0].kernel_path ?: file->names[0].path, "/dev/shm");
}

static unsigned traits_of(const struct call_facts *call, int side, bool has_failed)
{
    const struct syscall_row *row = call->row;
    const struct file *file = call->targets[0].file;
    unsigned traits = row->traits & TRAIT_OF_PROCESS ? EVENT_IS_INCIDENTAL : EVENT_IS_SUMMABLE;

    if (row->traits & TRAIT_MOVES_BYTES)
        traits |= row->kind == CALL_WRITE || side ? EVENT_WRITES : EVENT_READS;
    else if (row->kind == CALL_EXEC)
        traits |= EVENT_RUNS_TARGET;
    else if (row->kind == CALL_MMAP && !has_failed && !is_shared_memory(call))
        traits |= EVENT_MAPS;
    else if (row->has_two_files) /* a sum has no place for a new name */
        traits = EVENT_RENAMES;
    if (call->storage_bytes < 0 || side || !file)
        return traits;
    if (!(file->id & FILE_IS_UNCOUNTED))
        return traits | EVENT_HAS_STORAGE_BYTES;
    return traits & EVENT_READS ? traits | EVENT_HAS_WAITED : traits;
}

/* `side` is 1 for the destination of a copy. `unserved` is those of the audience that lack the
 * call. */
__attribute__((noinline)) static void deliver_side(struct process *process, uint8_t audience,
                                                   uint8_t unserved, const struct call_facts *call,
                                                   int side)
{
    const struct syscall_row *row = call->row;
    const struct operation_row *operation = call->operation;
    const struct target *target = &call->targets[side];
    bool is_unfinished = call->flags & EVENT_UNFINISHED;
    bool has_failed = call->ret < 0 && call->ret >= -ERRNO_MAX;
    const char *name = name_of(call, side);
    struct arg args[ARRAY_SIZE(row->args) + 5], *arg = args;
    unsigned traits = traits_of(call, side, has_failed);

    *arg++ = INTEGER_ARG("ret", has_failed || is_unfinished ? -1 : call->ret);
    if (has_failed && !is_unfinished)
        *arg++ = INTEGER_ARG("errno", -call->ret);
    for (size_t i = 0; i < ARRAY_SIZE(row->args); i++)
        if (row->args[i].key)
            arg += describe_argument(call, i, side, arg);
    if (traits & EVENT_HAS_STORAGE_BYTES)
        *arg++ = INTEGER_ARG("storage_bytes", call->storage_bytes);
    else if (traits & EVENT_HAS_WAITED)
        *arg++ = INTEGER_ARG("waited", call->storage_bytes);
    if (row->traits & TRAIT_MOVES_BYTES) {
        *arg++ = INTEGER_ARG("count", call->count > INT64_MAX ? INT64_MAX : call->count);
        *arg++ = INTEGER_ARG("offset", call->offsets[side]);
    }
    /* With any member left out, the compiler clears them all first, in a slow way. */
    const struct event event = {
        .name = name,
        .category = posix_category,
        .kind = EVENT_SPAN,
        .layer = !operation                    ? LAYER_POSIX
                 : operation->via == VIA_URING ? LAYER_IO_URING
                                               : LAYER_AIO,
        .flags = call->flags,
        .traits = traits,
        .error = has_failed ? -call->ret : 0,
        .tid = {call->tid[0], call->tid[1]},
        .start_ns = call->start_ns,
        .end_ns = call->end_ns,
        .target = target_exists(target) || (traits & EVENT_RENAMES) ? target : NULL,
        .peer = row->has_two_files ? &call->targets[!side] : NULL,
        .args = args,
        .arg_count = arg - args,
        .text_size = call->text ? strlen(call->text) : 0,
        .call_class = row->call_class,
        .bytes = call->ret > 0 ? call->ret : 0,
        .storage_bytes = traits & EVENT_TELLS_SOURCE ? call->storage_bytes : 0,
        .syscall = syscall_of(call, name),
        .via = operation ? via_name(operation->via) : NULL,
        .op = operation ? operation->name : NULL,
        .sums = call->sums,
        .stack = NULL,
    };

    /* msync is recorded even where its mapping cannot be found. */
    if (!event.target && !(row->traits & TRAIT_FILELESS) && row->kind != CALL_MSYNC)
        return;
    if (meters_are_on)
        meters_count(process, audience, &event);
    if (process_may_want_stacks(process) && !operation && !call->sums && !is_unfinished &&
        !(traits & EVENT_IS_INCIDENTAL))
        deliver_call_with_stack(process, unserved, &event);
    else
        deliver_event(process, unserved, &event);
}

void call_deliver(struct process *process, uint8_t audience, const struct call_facts *call)
{
    uint8_t unserved = plain_call_deliver(process, audience, call, traits_of(call, 0, false));

    if (audience && !unserved && !meters_are_on)
        return;
    for (int side = 0; side <= (call->row->kind == CALL_COPY); side++)
        deliver_side(process, audience, unserved, call, side);
}
