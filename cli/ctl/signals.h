/* `run` stands between the command and whoever signals it. Each signal must arrive, and once. */
#pragma once

#include <sys/types.h>

/* Blocks the signals. Returns a witness, a process that gets those sent to our whole group. */
int signals_take_over(char **command);

/* Passes on what was sent to us alone, and ends the witness. Returns a wait status. */
int signals_forward_until_exit(pid_t command, int witness);

/* From now on a signal exits with `status`, but only if the daemon has kept us waiting. */
void signals_end_a_long_wait(int status);
