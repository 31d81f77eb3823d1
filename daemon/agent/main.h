#pragma once

/* `dftracerd agent`. */
int agent_main(void);
