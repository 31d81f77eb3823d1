/* How far each shard has read, so that one can tell when another has seen a record. */
#pragma once

#include "lib/base/basics.h"

#define NO_SHARD (-1)

/* Returns the descriptor that progress_wake makes readable. */
int progress_register(unsigned shard);
void progress_wake(unsigned shard);

/* The shard has handled every record begun before `ns`. */
void progress_publish(unsigned shard, uint64_t ns);
/* The time that every shard but one has reached. */
uint64_t progress_of_all(int except_shard);
