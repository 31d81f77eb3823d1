/* A full-screen view that leaves the terminal as it found it. */
#pragma once

#include "lib/base/basics.h"

struct screen_size {
    int rows, columns;
};

enum screen_event { SCREEN_TIMEOUT, SCREEN_REDRAW, SCREEN_QUIT };

void screen_enter(void);
void screen_leave(void);
struct screen_size screen_size(void);
/* Replaces what is shown by as many of these lines as fit. */
void screen_show(const char *lines);
/* q, Ctrl-C, SIGTERM and SIGHUP quit. */
enum screen_event screen_wait(uint64_t deadline_ns);
