/*
 * The table of processes, kept by a daemon that may not load kernel programs. It knows only the
 * processes that greet it, and serves their regions alone.
 */
#pragma once

#include "bpf/tables.h"
#include "lib/base/basics.h"

void *stand_in_map_table(const char *name, size_t size);
int stand_in_run(enum command command, uint64_t first, uint64_t second, uint64_t third);
