/* What a layer gives the daemon. Each is a NAME_layer in its own file; see bpf/layer_table.h. */
#pragma once

#include "daemon/capture/process.h"

/*
 * Makes events of one kind of record, whose fixed part is there. Returns -EINVAL for nonsense, and
 * -EAGAIN, having done nothing, if a file of it has yet to be announced.
 */
struct reader {
    enum record_kind kind;
    size_t fixed_size;
    int (*read)(struct process *process, const void *record, size_t size);
};

/* Any of these may be left out. */
struct layer {
    const char *const *programs; /* in the kernel, up to a NULL */
    bool (*is_supported)(void);  /* asked before they are loaded, and may still choose them */
    /* For programs that are no tracepoints: when the first recording wants it, and after the last.
     */
    int (*attach)(void);
    void (*detach)(void);
    struct reader readers[4];
    /* Reads what the kernel keeps in tables. -EAGAIN as a reader; -ESTALE if a record is due. */
    int (*harvest)(struct process *process);
    /* At each of its shard's ticks, for every process, whether or not it has the layer. */
    void (*tend)(struct process *process, uint64_t time_ns);
    /* Whether it has yet to deliver events from up to that time. It soon will, at a tick. */
    bool (*holds_events)(const struct process *process, uint64_t until_ns);
    /* Those recordings are completing their files, and get what has not ended. */
    void (*settle)(struct process *process, uint8_t audience);
    /* For a dump: gives them what has not ended, or is held back, and changes nothing. */
    void (*preview)(struct process *process, uint8_t audience);
    /* For a dump: delivers now what it would deliver soon. */
    void (*bring_up_to_date)(struct process *process);
    /* Frees its part of process->layer_state. */
    void (*forget)(struct process *process);
};

#define LAYER_BIT(id) ((uint16_t)(1 << LAYER_##id))
#define PROGRAMS(...) ((const char *const[]){__VA_ARGS__, NULL})
