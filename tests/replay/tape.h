/* A tape is a row of items, each a head and `size` bytes. tapes.py has the same in Python. */
#pragma once

#include <stdint.h>

enum item_kind {
    /* What the recorder writes. */
    ITEM_RECORD,  /* as it was in the ring; `detail` is its kind */
    ITEM_TALLY,   /* as the process left it in the table */
    ITEM_PROCESS, /* its entry, once it had ended. To the player, it begins, on shard `detail` */
    ITEM_CLOCK,   /* when it began, in nanoseconds. To the player, the time from now on */
    /* What a test adds for the player. */
    ITEM_RECORDING, /* its settings; later processes are in it, at place `detail` */
    ITEM_ALLOWANCE, /* the owner's, in bytes */
    ITEM_EXIT,      /* the process meets the fate in its entry */
    ITEM_TURN,      /* shard `detail` runs until it next waits for its ring */
};

struct item {
    uint16_t kind, detail;
    uint32_t process;
    uint32_t size;
};
