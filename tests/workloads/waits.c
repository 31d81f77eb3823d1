/* waits SCENE: threads that wait in known ways. It prints what it knows of them, as JSON. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#define ROUNDS 2000

static int ends[2], sockets[2], tcp[2], lock;
static uint32_t word;
static pid_t helper;

static void read_own(pid_t tid, const char *name, char *text, size_t capacity)
{
    char path[64];

    snprintf(path, sizeof(path), "/proc/self/task/%d/%s", tid, name);
    int fd = open(path, O_RDONLY);
    ssize_t size = read(fd, text, capacity - 1);

    text[size > 0 ? size : 0] = '\0';
    close(fd);
}

/* Returns once the main thread has slept in that call for well over the floor. */
static void await_sleep_in(long call)
{
    char text[256] = "r";

    while (text[0] == 'r' || strtol(text, NULL, 10) != call) {
        usleep(1000);
        read_own(getpid(), "syscall", text, sizeof(text));
    }
    usleep(5000);
}

static void put(int fd)
{
    if (write(fd, "x", 1) != 1)
        abort();
}

static void take(int fd)
{
    if (read(fd, &(char){0}, 1) != 1)
        abort();
}

static void *wake_each(void *unused)
{
    helper = gettid();
    prctl(PR_SET_NAME, "the \"waker\"");
    await_sleep_in(SYS_read);
    put(ends[1]);
    await_sleep_in(SYS_ppoll);
    put(sockets[1]);
    await_sleep_in(SYS_recvfrom);
    put(tcp[1]);
    await_sleep_in(SYS_futex);
    syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1);
    await_sleep_in(SYS_flock);
    flock(lock, LOCK_UN);
    await_sleep_in(SYS_openat);
    close(open("fifo", O_WRONLY));
    return unused;
}

static unsigned long inode_of(int fd)
{
    struct stat status;

    fstat(fd, &status);
    return status.st_ino;
}

static int connect_over_loopback(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int listener = socket(AF_INET, SOCK_STREAM, 0);

    tcp[0] = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, &address, sizeof(address)) || listen(listener, 1) ||
        getsockname(listener, &address, &(socklen_t){sizeof(address)}) ||
        connect(tcp[0], &address, sizeof(address)))
        abort();
    tcp[1] = accept(listener, NULL, NULL);
    return ntohs(address.sin_port);
}

static void each_kind(void)
{
    int port = connect_over_loopback();
    pthread_t thread;

    lock = open("link/lock", O_RDWR | O_CREAT, 0600);
    if (pipe(ends) || socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) || mkfifo("fifo", 0600) ||
        flock(lock, LOCK_EX))
        abort();
    int second = open("link/lock", O_RDWR);
    struct pollfd polled[] = {{ends[0], POLLIN, 0}, {sockets[0], POLLIN, 0}};

    pthread_create(&thread, NULL, wake_each, NULL);
    take(ends[0]);
    ppoll(polled, 2, NULL, NULL);
    recv(tcp[0], &(char){0}, 1, 0);
    syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, NULL);
    flock(second, LOCK_EX);
    close(open("fifo", O_RDONLY));
    usleep(20000);
    printf("{\"helper\":%d,\"pipe\":%lu,\"unix\":[%lu,%lu],\"tcp\":%lu,\"port\":%d,\"word\":%lu}\n",
           helper, inode_of(ends[0]), inode_of(sockets[0]), inode_of(sockets[1]), inode_of(tcp[0]),
           port, (unsigned long)&word);
    pthread_join(thread, NULL);
}

static void *echo(void *unused)
{
    helper = gettid();
    for (int i = 0; i < ROUNDS; i++) {
        take(ends[0]);
        put(sockets[1]);
    }
    return unused;
}

static long sleeps_so_far(void)
{
    char text[4096];

    read_own(getpid(), "status", text, sizeof(text));
    return strtol(strstr(text, "\nvoluntary_ctxt_switches:") + 25, NULL, 10);
}

static void ping_pong(void)
{
    pthread_t thread;

    if (pipe(ends) || socketpair(AF_UNIX, SOCK_STREAM, 0, sockets))
        abort();
    pthread_create(&thread, NULL, echo, NULL);
    long before = sleeps_so_far();

    for (int i = 0; i < ROUNDS; i++) {
        put(ends[1]);
        recv(sockets[0], &(char){0}, 1, 0);
    }
    printf("{\"helper\":%d,\"sleeps\":%ld}\n", helper, sleeps_so_far() - before);
    pthread_join(thread, NULL);
}

static uint64_t running_ns(void)
{
    struct timespec time;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

static void *work_and_rest(void *unused)
{
    char text[128];

    for (int round = 1; round <= 20; round++) {
        while (running_ns() < round * 10000000ull)
            ;
        usleep(5000);
    }
    running_ns(); /* brings the kernel's count up to date */
    read_own(gettid(), "schedstat", text, sizeof(text));
    printf("{\"tid\":%d,\"schedstat\":\"%s\"}\n", gettid(), strtok(text, "\n"));
    return unused;
}

static void crowd(void)
{
    pthread_t threads[3];
    cpu_set_t one;

    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof(one), &one);
    printf("{\"cpu\":%d}\n", sched_getcpu());
    for (int i = 0; i < 3; i++)
        pthread_create(&threads[i], NULL, work_and_rest, NULL);
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
}

int main(int count, char **arguments)
{
    const char *scene = count > 1 ? arguments[1] : "";

    if (strcmp(scene, "each-kind") == 0)
        each_kind();
    else if (strcmp(scene, "ping-pong") == 0)
        ping_pong();
    else if (strcmp(scene, "crowd") == 0)
        crowd();
    else
        return 2;
    return 0;
}
