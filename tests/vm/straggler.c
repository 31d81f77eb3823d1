/* straggler RANK: an MPI job in which that rank is slow. It stops once `stop` exists. */
#include <fcntl.h>
#include <mpi.h>
#include <stdlib.h>
#include <unistd.h>

static __attribute__((noinline)) void await_input(void)
{
    close(creat("stopped", 0600));
    for (;;)
        pause();
}

/* A sleep stands for an accelerator. */
static __attribute__((noinline)) void solve(int milliseconds)
{
    while (milliseconds > 0 && !usleep(100000))
        milliseconds -= 100;
}

int main(int argc, char **argv)
{
    int rank, residual = 0;

    if (argc != 2)
        return 2;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int is_late = rank == strtol(argv[1], NULL, 10);

    for (int step = 0;; step++) {
        if (is_late && step == 2)
            close(creat("ready", 0600));
        if (is_late && !access("stop", F_OK))
            await_input();
        solve(is_late ? 800 : 100);
        MPI_Allreduce(MPI_IN_PLACE, &residual, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    }
}
