/* What is known of the program's open handles. Any thread may use these. */
#ifndef DFT_WRAPPERS_HANDLES_H
#define DFT_WRAPPERS_HANDLES_H

#include "layer.h"

/* The head of a layer's own structure, which is one allocation and does not change once entered. */
struct handle {
    struct handle *next;
    const void *owner; /* handles of different owners may have the same value */
    word value;
    _Atomic unsigned references;
    _Atomic bool is_removed;
};

/* In place of any with that value. The caller holds a reference too. */
void handle_enter(struct handle *handle, const void *owner, word value);
/* Gives a reference, or NULL. */
void *handle_find(const void *owner, word value);
void handle_drop(void *handle);
/* With `only`, a handle that has meanwhile taken its value stays. Returns whether one went. */
bool handle_remove(const void *owner, word value, const void *only);
void handles_remove_all(const void *owner);

#endif
