/* Lists that need no memory of their own, newest first. The interpreter's lock guards them. */
#ifndef DFT_PYTHON_LISTS_H
#define DFT_PYTHON_LISTS_H

#include <stddef.h>

struct node {
    struct node *next;
    struct node **origin; /* what points here; NULL outside a list */
};

#define OWNER_OF(node, type, member) ((type *)((char *)(node)-offsetof(type, member)))

static inline void list_add(struct node **list, struct node *node)
{
    *node = (struct node){*list, list};
    if (*list)
        (*list)->origin = &node->next;
    *list = node;
}

static inline void list_remove(struct node *node)
{
    if (!node->origin)
        return;
    *node->origin = node->next;
    if (node->next)
        node->next->origin = node->origin;
    node->origin = NULL;
}

#endif
