/*
 * The regions that began while something was recording. Each has a slot in the ring, where the
 * daemon finds it if it never ends. A region that finds no slot is written by its END alone.
 */
#ifndef DFT_OPEN_REGIONS_H
#define DFT_OPEN_REGIONS_H

#include "emit.h"

/* A region's `state` is its place here, or else just its tags. */

/* Returns the state. The region's tags are only shown, should it never end. */
void *dft_region_open(const struct dft_event *region);

/* For a setter of tags.h; then give its result to dft_region_set_tags, which returns the state. */
struct dftracer_tags *dft_region_tags(void *state);
void *dft_region_set_tags(void *state, struct dftracer_tags *tags);

/*
 * Writes the region unless that was done already, with the state's tags if it has none of its own.
 * Both free the state.
 */
void dft_region_close(struct dft_event *region, void *state);
void dft_region_discard(void *state);

/* Writes the calling thread's as unfinished. Their ends will add nothing. */
void dft_write_open_regions(void);

#endif
