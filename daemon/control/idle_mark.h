/* A bit in the mode of the service's socket tells programs that none of them is being recorded. */
#pragma once

#include <stdbool.h>

/* Begins with the mark on. A daemon that does not call this has none. */
void idle_mark_init(int listener);
void idle_mark_set(bool is_idle);
