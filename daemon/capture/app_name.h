/* The APP in a trace's name: the executable's, or the script's for an interpreter and its workers.
 */
#pragma once

#include "lib/base/basics.h"

#define APP_NAME_MAX 64

struct app_name {
    char text[APP_NAME_MAX];
    bool is_worker; /* takes the name of the program that started it */
    bool is_shell;  /* likely to exec the program that matters */
};

/* `arguments` are NUL-separated, perhaps cut short; `comm` is the kernel's short name. */
struct app_name app_name_of(const char *executable, const char *comm, const char *arguments,
                            size_t size);

/* Notes a process's name, for its descendants on any shard. `name` is NULL while unknown. */
void app_name_note(uint32_t serial, uint32_t parent, const struct app_name *name);
/* The noted name, or that of the nearest ancestor who is no worker; else `fallback`. */
struct app_name app_name_recall(uint32_t serial, const char *fallback);
