/*
 * A job's file or memory may never answer, or may crash what reads it. The unwinder then tells the
 * daemon which it was and exits, so that the next one can do without it.
 */
#pragma once

#include <stdint.h>

void watchdog_start(int socket, uint64_t patience_ns);
/* What is being read from now on, as in struct last_words. With 0, it may wait for ever. */
void watchdog_blame(uint64_t culprit);
