/* The kernel's table of images. The scheduler's programs have been loaded, with stacks. */
#pragma once

#include "bpf/stacks.h"
#include "bpf/tables.h"
#include "lib/base/basics.h"

#define IMAGE_PROCESS(id) ((uint32_t)((id) >> 32))

struct bpf_object;
/* Before their hooks first run. */
void kernel_map_images(struct bpf_object *object);
void kernel_set_tick(uint64_t ns);

/* Has the kernel announce the image of a process that may be asleep, unless it has done so. */
void kernel_watch_image(const struct process_entry *entry);
/* How many mappings it has made, or 0 if it has ended. */
uint32_t kernel_image_mappings(uint64_t image);
/* Whether an open /proc/PID of its process runs that program still. */
bool kernel_runs_image(int proc, uint64_t image);

bool kernel_has_layout(uint64_t image);
/* It begins a new epoch. */
void kernel_set_layout(uint64_t image, const struct python_layout *layout);
