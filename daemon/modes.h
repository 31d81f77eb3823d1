/* dftracerd's commands. Each returns the status to exit with. */
#pragma once

#include "lib/options/options.h"

int serve_main(struct options *options);
int attach_main(struct options *options);
int check_main(struct options *options);
int site_folder_main(struct options *options);
int private_main(struct options *options);
