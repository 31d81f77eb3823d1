#pragma once

#define SINGLE_INDEX 32768
#define MARKED_RESULT 77 /* as a size or an errno: only the calls that are looked for return it */

struct single_state {
    unsigned long entries, marked_exits;
    unsigned char recorded[SINGLE_INDEX]; /* by pid */
};
