/* The one line that the library may print for a whole process. */
#ifndef DFT_WARNING_H
#define DFT_WARNING_H

#include "process.h"

void dft_warn_once(struct dft_process *process, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

#endif
