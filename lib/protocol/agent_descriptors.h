/* What `dftracerd agent` is started with: its socket, and its user's root and working directory. */
#pragma once

enum { AGENT_SOCKET_FD = 3, AGENT_ROOT_FD, AGENT_CWD_FD };
