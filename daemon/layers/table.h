/* All the layers. A set of them has a bit for each. */
#pragma once

#include "layer.h"
#include "lib/base/failure.h"

/* Loads the kernel programs, and maps their tables. */
int layers_load(const char *variant, struct failure *failure);
/* After that has failed, goes on with regions alone. */
void layers_do_without_kernel(const struct failure *reason);
/* Those that the settings ask for. */
uint16_t layers_wanted(const struct dft_message *settings);
/* Those that come with regions; the others come with I/O. */
uint16_t layers_of_regions(void);
/* Returns those of them that this kernel covers, which are then held until layers_release. */
uint16_t layers_acquire(uint16_t layers);
void layers_release(uint16_t layers);

/* NULL if no layer reads that kind. */
const struct reader *layers_reader(unsigned kind);
/* These call each layer's own. */
void layers_tend(struct process *process, uint64_t time_ns);
int layers_harvest(struct process *process);
bool layers_hold_events(const struct process *process, uint64_t until_ns);
void layers_settle(struct process *process, uint8_t audience);
void layers_preview(struct process *process, uint8_t audience);
void layers_bring_up_to_date(struct process *process);
void layers_forget(struct process *process);
