/*
 * How deep a region lies: one more than the regions that are open around it.
 *
 * Each thread and each task has a chain of them in a context variable, and a task begins with the
 * chain of the code that made it. Closing only marks a level, so any task or thread may do it.
 */
#ifndef DFT_PYTHON_LEVELS_H
#define DFT_PYTHON_LEVELS_H

#include "objects.h"

#include "lists.h"

#include <pthread.h>

struct level {
    PyObject ob_base;
    bool is_open;
    uint32_t number;
    void *shown;        /* from dft_region_open, while its region would be written as unfinished */
    uint64_t tagged_by; /* the serial of the settings whose tags `shown` has kept, or 0 */

    struct level *outer;
    struct level *original; /* for a level that a generator has put back in the chain */
    pthread_t thread;
    uint64_t serial;
    struct node *dependents;
    struct node sibling;
};

/* How many are open around the caller. It may leave an exception. */
uint32_t level_depth(void);

bool levels_init(PyObject *module);

/* A loose level's region may never be ended, so it counts only while the one around it is open. */
struct level *level_open(bool is_loose);
void level_close(struct level *level);
/* Its region is no longer one that would be written as unfinished. */
void level_hide(struct level *level);

#endif
