#pragma once

/* `dftracerd unwinder`, with its socket where an agent has it. */
int unwinder_main(void);
