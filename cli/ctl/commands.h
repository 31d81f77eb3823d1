/* dftracer-ctl's commands. Each returns the status to exit with. */
#pragma once

#include "lib/options/options.h"

int run_main(struct options *options);
int start_main(struct options *options);
int stop_main(struct options *options);
int dump_main(struct options *options);
int status_main(struct options *options);
int top_main(struct options *options);
int stacks_main(struct options *options);
int why_main(struct options *options);
int node_main(struct options *options);
int doctor_main(struct options *options);
int announce_main(struct options *options);
int spank_main(struct options *options);
