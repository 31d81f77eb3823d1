/* Commands that start their work on other nodes, or through a daemon of their own. */
#pragma once

void warn_of_launcher(const char *command);
