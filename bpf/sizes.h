/* The sizes of all that the kernel programs and the daemon share. */
#pragma once

#ifndef __bpf__
#include <linux/types.h>
#endif

#define SHARES_MAX 255 /* tenants at one time; a byte holds one's number + 1 */
#define SHARE_SHARDS 64
#define MAX_SYSCALLS 512
#define MAX_OPCODES 64
#define RECORDING_SLOTS 1024
#define PROCESS_SLOTS 32768
#define THREAD_SLOTS 32768
#define OPEN_FILES_MAX 131072
#define MUTE_BITS 9 /* to a recording */
#define CACHED_FILES 4
#define TALLY_BITS 9 /* to a CPU */

/* A process has a place for each recording that it is in. A set of places is an audience. */
#define PLACES 6
#define UNPRIVILEGED_PLACES 4 /* the rest are kept for root */
#define VIEWS 2               /* pid namespaces that its recordings' owners may be in */
#define LAYERS_MAX 16

#define TYPED_PATH_MAX 4096
#define WALKED_PATH_MAX 5000
#define FSTYPE_MAX 16

/* A serial is a table slot in its low bits and a count of the slot's uses above them. */
#define PROCESS_SLOT(serial) ((serial) & (PROCESS_SLOTS - 1))
#define RECORDING_SLOT(serial) ((serial) & (RECORDING_SLOTS - 1))
#define MUTE_SLOT(file_id) ((__u32)((file_id)*0x9e3779b97f4a7c15ull >> (64 - MUTE_BITS)))
#define SHARE_OF(shard) ((shard) / SHARE_SHARDS)

enum layer_id {
#define LAYER(id, ...) LAYER_##id,
#include "layer_table.h"
#undef LAYER
    LAYER_COUNT
};

_Static_assert(LAYER_COUNT <= LAYERS_MAX, "a set of layers has 16 bits");
_Static_assert(PLACES <= 8, "an audience is a byte");
