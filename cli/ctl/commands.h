/* dftracer-ctl's subcommands. Each takes the arguments from its own name on, and returns a status.
 */
#pragma once

int run_main(int argc, char **argv);
int start_main(int argc, char **argv);
int stop_main(int argc, char **argv);
int status_main(int argc, char **argv);
int top_main(int argc, char **argv);
int doctor_main(int argc, char **argv);
int spank_main(int argc, char **argv);

int print_usage(void);
