/*
 * This process's dealings with the daemon. Each call has a deadline, keeps errno, and holds no
 * lock. A failure costs one line on stderr, once per process.
 */
#ifndef DFT_SESSION_H
#define DFT_SESSION_H

#include "greeting.h"

enum dft_layer { DFT_LAYER_IO = 1, DFT_LAYER_REGIONS = 2 };

/*
 * Call once, when the library is loaded. Makes `probe` live if the process is recorded, and asks
 * for `layers` (0: none) if the environment enables tracing. `probe` is DFT_OWN_PROBE, or empty in
 * the preload library, beside which no other copy asks for anything until INIT.
 */
void dft_session_load(struct dft_probe probe, unsigned layers);

/* INIT. `log` and `data_dirs` may be NULL. */
void dft_session_init(unsigned layers, const char *log, const char *data_dirs);

/* FINI: returns when the caller's files are complete. It does not allocate. */
void dft_session_finalize(void);

#endif
