/* The file for node_exporter's textfile collector. */
#pragma once

#include "lib/base/failure.h"

/* If the service has one, writes it once, which may fail, and then keeps it up to date. */
int metrics_file_start(struct failure *failure);
/* Removes it, so that nobody takes its last values for the present ones. */
void metrics_file_stop(void);
