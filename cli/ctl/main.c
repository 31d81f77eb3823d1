#include "commands.h"
#include "lib/options/program.h"

static const struct subcommand commands[] = {
    {"run", run_main, FOR_RUN, true,
     "run COMMAND, record it and its descendants, and exit with its status",
     "[OPTIONS] -- COMMAND...",
     "  dftracer-ctl run -o out/train -d /scratch/data -- python train.py\n"
     "  srun dftracer-ctl run -o out/ranks --layers mpi,hdf5 -- ./simulation\n"},
    {"start", start_main, FOR_START, true,
     "begin recording running processes, and print the recording's id",
     "(--pid PID | --cgroup PATH | --job ID) [OPTIONS]",
     "  dftracer-ctl start --pid 4242 -o out/job --duration 5m\n"
     "  dftracer-ctl start --job 1234567 -o out/job --keep-last 60s\n"},
    {"stop", stop_main, FOR_STOP, true,
     "end a recording, complete its files and print its closing report",
     "(ID | --pid PID | --job ID | --all) [--quiet]",
     "  dftracer-ctl stop 7\n"
     "  dftracer-ctl stop --all\n"},
    {"dump", dump_main, FOR_DUMP, true,
     "write what a recording with --keep-last holds, and let it go on",
     "(ID | --pid PID | --job ID | --all) [--quiet]",
     "  dftracer-ctl dump 7\n"
     "  dftracer-ctl dump --job 1234567\n"},
    {"status", status_main, FOR_STATUS, false,
     "list your recordings, and the calls that they are stalled in", "[--json]",
     "  dftracer-ctl status\n"},
    {"top", top_main, FOR_TOP, true,
     "watch bandwidth, operations, latency and loss by process and file; q quits", "[ID]",
     "  dftracer-ctl top\n"
     "  dftracer-ctl top 7\n"},
    {"stacks", stacks_main, FOR_STACKS, false,
     "show what every thread of a job is doing now, and where in its code",
     "[--json] (--pid PID | --job ID)",
     "  dftracer-ctl stacks --pid 4242\n"
     "  dftracer-ctl stacks --job 1234567\n"},
    {"why", why_main, FOR_WHY, true,
     "record a slow or hung job for 10 s, or COMMAND to its end, and name the cause",
     "[--json] [OPTIONS] (--pid PID | --job ID | -- COMMAND...)",
     "  dftracer-ctl why --pid 4242\n"
     "  dftracer-ctl why --job 1234567 --duration 30\n"
     "  dftracer-ctl why -o before/trace -- python train.py\n"},
    {"doctor", doctor_main, FOR_DOCTOR, false,
     "check that you can trace on this node, and say what is missing", "",
     "  dftracer-ctl doctor\n"},
    {.name = "announce", .main = announce_main},
    {.name = "node", .main = node_main},
    {.name = "spank", .main = spank_main},
    {},
};

static const struct program program = {
    .name = "dftracer-ctl",
    .commands = commands,
    .purpose =
        "Records the I/O and the waits of programs into DFTracer traces, and says why they are "
        "slow.\n"
        "It uses the node's dftracerd service (DFTRACER_SOCKET); with none, root gets a private "
        "one.\n",
    .help_after =
        "Examples:\n"
        "  dftracer-ctl why --pid 4242\n"
        "  dftracer-ctl run -o out/train -d /scratch/data -- python train.py\n"
        "  id=$(dftracer-ctl start --pid 4242 -o out/job); sleep 60; dftracer-ctl stop $id\n"
        "  srun dftracer-ctl run -o out/ranks -d /scratch/data -- ./simulation\n"
        "\n"
        "More in dftracer-ctl(1).\n",
};

int main(int argc, char **argv)
{
    return program_main(&program, argc, argv);
}
