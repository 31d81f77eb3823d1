/* mpi_calls SCENE, on two ranks unless it says otherwise. What it prints must not change if traced.
 */
#include <errno.h>
#include <mpi.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

static int rank;
static int buffer[1024];

static MPI_File open_file(const char *path, MPI_Info info)
{
    MPI_File file;

    MPI_File_open(WORLD, path, MPI_MODE_CREATE | MPI_MODE_RDWR, info, &file);
    return file;
}

/* Every int of a write is its number, so that the file shows where each one went. */
static int *marked(int number)
{
    for (size_t i = 0; i < sizeof(buffer) / sizeof(*buffer); i++)
        buffer[i] = 100 * (rank + 1) + number;
    return buffer;
}

static void writes(void)
{
    MPI_Datatype triple, pairs, comb;
    MPI_Request request;
    MPI_Info info;

    MPI_Type_vector(3, 1, 2, MPI_INT, &triple);
    MPI_Type_commit(&triple);
    MPI_Type_contiguous(2, MPI_INT, &pairs);
    MPI_Type_create_resized(pairs, 0, 16, &comb);
    MPI_Type_commit(&comb);
    MPI_Info_create(&info);
    MPI_Info_set(info, "cb_buffer_size", "65536");

    MPI_File file = open_file("data/f", info);
    MPI_File_set_size(file,
                      2000); /* past the end, ROMIO fills holes with whatever is in its buffer */
    MPI_File_write_at(file, 100 * rank, marked(0), 2, triple, IGNORE);
    MPI_File_seek(file, 200 + 100 * rank, MPI_SEEK_SET);
    MPI_File_write(file, marked(1), 5, MPI_INT, IGNORE);
    MPI_File_write_all(file, marked(2), 3, MPI_INT, IGNORE);
    MPI_File_iwrite_at(file, 400 + 100 * rank, marked(3), 4, MPI_INT, &request);
    MPI_Wait(&request, IGNORE);
    MPI_File_set_view(file, 600 + 100 * rank, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    MPI_File_write_at_all(file, 2, marked(4), 6, MPI_INT, IGNORE);
    MPI_File_set_view(file, 1000 + 8 * rank, MPI_INT, comb, "native", MPI_INFO_NULL);
    MPI_File_write_all(file, marked(5), 5, MPI_INT, IGNORE);
    MPI_File_write_all(file, marked(6), 4, MPI_INT, IGNORE);
    MPI_File_write_at_all_begin(file, 21, marked(7), 2, triple);
    MPI_File_write_at_all_end(file, buffer, IGNORE);
    MPI_File_sync(file);
    MPI_File_close(&file);

    file = open_file("data/short", MPI_INFO_NULL);
    MPI_File_set_size(file, 40);
    MPI_Barrier(WORLD);
    MPI_File_read_at(file, 16, buffer, 100, MPI_INT, IGNORE);
    MPI_File_close(&file);

    file = open_file("elsewhere", MPI_INFO_NULL);
    MPI_File_write_at(file, rank, buffer, 1, MPI_BYTE, IGNORE);
    MPI_File_close(&file);
}

/* A request that MPI_Test has ended must not lend its file to a later one. */
static void requests(void)
{
    MPI_File file = open_file("data/f", MPI_INFO_NULL);
    MPI_Request request;

    MPI_File_iwrite_at(file, 4 * rank, buffer, 1, MPI_INT, &request);
    for (int done = 0; !done;)
        MPI_Test(&request, &done, IGNORE);
    for (int i = 0; i < 10; i++) {
        MPI_Irecv(buffer, 1, MPI_INT, rank, 0, WORLD, &request);
        MPI_Send(buffer + 1, 1, MPI_INT, rank, 0, WORLD);
        MPI_Wait(&request, IGNORE);
    }
    MPI_File_close(&file);
}

/* Rank 1 goes on only once rank 0 has been in its call for a while. */
static void messages(void)
{
    MPI_Status status;
    double sum = 1;

    for (int i = 0; i < 100; i++)
        MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_MAX, WORLD);
    MPI_Allgather(MPI_IN_PLACE, 7, MPI_DATATYPE_NULL, buffer, 3, MPI_INT, WORLD);
    if (rank == 0) {
        MPI_Sendrecv(buffer, 2, MPI_INT, 1, 5, buffer + 2, 9, MPI_INT, MPI_ANY_SOURCE, 6, WORLD,
                     &status);
        printf("%d %d\n", status.MPI_SOURCE, status.MPI_TAG);
        MPI_Recv(buffer, 100, MPI_INT, 1, 7, WORLD, IGNORE);
    } else {
        MPI_Recv(buffer, 2, MPI_INT, 0, 5, WORLD, IGNORE);
        usleep(20000);
        MPI_Send(buffer, 1, MPI_INT, 0, 6, WORLD);
        MPI_Send(buffer, 3, MPI_INT, 0, 7, WORLD);
    }
}

static void show(int result)
{
    int class;

    MPI_Error_class(result, &class);
    printf("%d\n", class);
}

/* One rank. The handler of MPI_COMM_WORLD is fatal, and a question about a bad handle would run it.
 */
static void errors(void)
{
    MPI_File file;
    MPI_Comm own;

    show(MPI_File_open(WORLD, "data/none/f", MPI_MODE_RDONLY, MPI_INFO_NULL, &file));
    file = open_file("data/f", MPI_INFO_NULL);
    show(MPI_File_write_at(file, 0, buffer, 1, MPI_DATATYPE_NULL, IGNORE));
    show(MPI_File_write(file, buffer, -1, MPI_INT, IGNORE));
    show(MPI_File_read(MPI_FILE_NULL, buffer, 1, MPI_INT, IGNORE));
    MPI_File_close(&file);
    MPI_Comm_dup(WORLD, &own);
    MPI_Comm_set_errhandler(own, MPI_ERRORS_RETURN);
    show(MPI_Send(buffer, 1, MPI_INT, 99, 0, own));
    errno = EDOM;
    MPI_Send(buffer, 1, MPI_INT, MPI_PROC_NULL, 0, own);
    printf("errno %d\n", errno);
}

/* One rank. */
static void hang(void)
{
    for (int i = 0; i < 1000; i++)
        MPI_Send(buffer, 2, MPI_INT, MPI_PROC_NULL, 0, WORLD);
    printf("%d\n", getpid());
    fflush(stdout);
    MPI_Recv(buffer, 1, MPI_INT, 0, 9, WORLD, IGNORE);
}

static jmp_buf way_out;

static void jump(MPI_Comm *communicator, int *error, ...)
{
    (void)communicator, (void)error;
    longjmp(way_out, 1);
}

/* One rank, whose error handler leaves the call as an exception would. */
static void jumps(void)
{
    MPI_Errhandler handler;

    MPI_Comm_create_errhandler(jump, &handler);
    MPI_Comm_set_errhandler(WORLD, handler);
    if (!setjmp(way_out))
        MPI_Ssend(buffer, 1, MPI_INT, 99, 0, WORLD);
    for (int i = 0; i < 5; i++)
        MPI_Barrier(WORLD);
}

static void *write_and_send(void *file)
{
    for (int i = 0; i < 50; i++) {
        MPI_File_write_at(*(MPI_File *)file, 0, buffer, 1, MPI_INT, IGNORE);
        MPI_Send(buffer, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD);
    }
    return NULL;
}

/* One rank, with more threads in turn than the ring has lanes. */
static void threads(void)
{
    MPI_File file = open_file("data/f", MPI_INFO_NULL);
    pthread_t all[4];

    for (int turn = 0; turn < 20; turn++) {
        for (int i = 0; i < 4; i++)
            pthread_create(&all[i], NULL, write_and_send, &file);
        for (int i = 0; i < 4; i++)
            pthread_join(all[i], NULL);
    }
    MPI_File_close(&file);
}

/* One rank, which waits for a line after it has opened its file. */
static void late(void)
{
    MPI_File file = open_file("data/f", MPI_INFO_NULL);

    MPI_File_set_view(file, 64, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    puts("ready");
    fflush(stdout);
    if (getchar() != EOF)
        MPI_File_write_at(file, 1, buffer, 2, MPI_INT, IGNORE);
    MPI_File_close(&file);
}

/* One rank. Asking ROMIO for a pointer that is so far in would take minutes each time. */
static void far(void)
{
    MPI_File file = open_file("data/f", MPI_INFO_NULL);
    MPI_Datatype comb;

    MPI_Type_create_resized(MPI_INT, 0, 8, &comb);
    MPI_Type_commit(&comb);
    MPI_File_set_view(file, 0, MPI_INT, comb, "native", MPI_INFO_NULL);
    MPI_File_seek(file, 3, MPI_SEEK_CUR);
    MPI_File_write(file, buffer, 2, MPI_INT, IGNORE);
    MPI_File_seek(file, 1LL << 37, MPI_SEEK_SET);
    for (int i = 0; i < 10; i++)
        MPI_File_write(file, buffer, 2, MPI_INT, IGNORE);
    MPI_File_set_size(file, 0);
    MPI_File_close(&file);
}

/* One rank. */
static void paths(char **paths)
{
    for (; *paths; paths++) {
        MPI_File file = open_file(*paths, MPI_INFO_NULL);

        for (int i = 0; i < 10; i++)
            MPI_File_write_at(file, 4 * i, buffer, 1, MPI_INT, IGNORE);
        MPI_File_close(&file);
    }
}

int main(int count, char **words)
{
    static const struct {
        const char *name;
        void (*play)(void);
    } scenes[] = {{"writes", writes}, {"requests", requests}, {"messages", messages},
                  {"errors", errors}, {"hang", hang},         {"late", late},
                  {"jumps", jumps},   {"threads", threads},   {"far", far}};

    if (!strcmp(words[1], "threads"))
        MPI_Init_thread(&count, &words, MPI_THREAD_MULTIPLE, &(int){0});
    else
        MPI_Init(&count, &words);
    MPI_Comm_rank(WORLD, &rank);
    for (int word = 1; word < count; word++)
        for (size_t i = 0; i < sizeof(scenes) / sizeof(*scenes); i++)
            if (!strcmp(words[word], scenes[i].name))
                scenes[i].play();
    if (!strcmp(words[1], "paths"))
        paths(words + 2);
    MPI_Finalize();
    return !strcmp(words[1], "errors") ? 7 : 0;
}
