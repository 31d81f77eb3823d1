/*
 * The regions that began while something was recording. Each has a slot in the ring, where the
 * daemon finds it if it never ends. A region that finds no slot is written by its END alone.
 */
#ifndef DFT_OPEN_REGIONS_H
#define DFT_OPEN_REGIONS_H

#include "emit.h"

#include <dftracer/region.h>

/* A region's `state` is its place here, or else just its tags. */

/* Returns the state. The region's tags are only shown, should it never end. */
void *dft_region_open(const struct dft_event *region);

/* Makes the tags that it was opened with the state's own. False if there is no room for them. */
bool dft_region_keep_tags(void *state, const struct dftracer_tags *tags);

/* As dft_set_tag. Returns the state, which may have changed. */
void *dft_region_tag(void *state, enum dftracer_tag_type type, const char *key, const void *value,
                     int use);

/* Where the ring shows its tags, whose values may be changed in place. NULL if it does not. */
char *dft_region_shown_tags(void *state);

/*
 * Writes the region unless that was done already, with the state's tags if it has none of its own.
 * Both free the state.
 */
void dft_region_close(struct dft_event *region, void *state);
void dft_region_discard(void *state);

/* The same as reading the clock and calling those, but quicker. The names must not change. */
struct dftracer_progress dft_region_open_now(const char *name, const char *category,
                                             unsigned level);
void dft_region_close_now(const char *name, const char *category, uint64_t start_ns, unsigned level,
                          void *state);

/* Writes the calling thread's as unfinished. Their ends will add nothing. */
void dft_write_open_regions(void);

#endif
