/* The clock on each CPU that takes samples. It runs only while some recording wants them. */
#pragma once

/* It ticks at the highest rate, in Hz, that is held. The scheduler's programs have been loaded. */
int sampler_hold(unsigned rate);
void sampler_drop(unsigned rate);
