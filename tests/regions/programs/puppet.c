/*
 * An instrumented program that does what its arguments say, in order; see `steps` below.
 * It fails if the library changes errno.
 */
#include <dftracer/dftracer.h>

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define REQUIRE(condition) ((condition) ? (void)0 : fail(#condition))
#define KEEPS_ERRNO(statement)  \
    do {                        \
        errno = EDOM;           \
        statement;              \
        REQUIRE(errno == EDOM); \
    } while (0)

static struct DFTracerData *open_regions[64], **innermost = open_regions;
static char **next_word;

static atomic_int signals_seen, busy;

static void fail(const char *condition)
{
    fprintf(stderr, "puppet: not true: %s\n", condition);
    _exit(99);
}

static const char *word(void)
{
    REQUIRE(*next_word);
    return *next_word++;
}

static void say(const char *what, long number)
{
    printf("%s %ld\n", what, number);
    fflush(stdout);
}

static void init(void)
{
    const char *log = word(), *dirs = word();

    KEEPS_ERRNO(DFTRACER_C_INIT(log, dirs, NULL));
}

static void init_no_bind(void)
{
    KEEPS_ERRNO(DFTRACER_C_INIT_NO_BIND(NULL, NULL, NULL));
}
static void fini(void)
{
    KEEPS_ERRNO(DFTRACER_C_FINI());
}
static void begin(void)
{
    KEEPS_ERRNO(*++innermost = initialize_region(word(), "puppet", DF_DATA_EVENT));
}
static void end(void)
{
    KEEPS_ERRNO(finalize_region(*innermost--));
}

static void region(void)
{
    begin();
    end();
}

static void tag(void)
{
    const char *key = word();

    KEEPS_ERRNO(update_metadata_string(*innermost, key, word()));
}

static void metadata(void)
{
    const char *key = word();

    KEEPS_ERRNO(DFTRACER_C_METADATA(unused, key, word()));
}

static void app_metadata(void)
{
    const char *key = word();

    KEEPS_ERRNO(DFTRACER_C_APP_METADATA_STR(key, word()));
}

static void write_file(void)
{
    FILE *file = fopen(word(), "w");

    REQUIRE(file && fwrite("hello", 5, 1, file) == 1 && fclose(file) == 0);
}

static void leave_unflushed(void)
{
    FILE *file = fopen(word(), "w");

    REQUIRE(file && fputs("hello", file) >= 0);
}

static void pause_for_test(void)
{
    say("paused", getpid());
    REQUIRE(getchar() == '\n');
}

static void wait_for(pid_t child)
{
    int status;

    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
}

/* The child runs the steps up to `exit`; the parent waits for it and runs the rest. */
static void follow(pid_t child)
{
    if (child == 0)
        return;
    say("child", child);
    wait_for(child);
    while (strcmp(word(), "exit") != 0)
        continue;
}

static void fork_child(void)
{
    follow(fork());
}

/* libc does not see this one, so no fork handler runs. */
static void clone_child(void)
{
    follow(syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0));
}

static void leave_now(void)
{
    _exit(0);
}

static void spin_in_regions(void)
{
    say("paused", getpid());
    for (;;) {
        DFTRACER_C_REGION_START(turn);
        for (volatile int i = 0; i < 100000; i++)
            continue;
        DFTRACER_C_REGION_END(turn);
    }
}

static void crash(void)
{
    raise(SIGSEGV);
}

static void *wait_in_region(void *name)
{
    initialize_region(name, "puppet", DF_DATA_EVENT);
    busy = gettid();
    return pause() ? NULL : name;
}

static void begin_on_thread(void)
{
    pthread_t thread;

    busy = 0;
    REQUIRE(pthread_create(&thread, NULL, wait_in_region, (char *)word()) == 0);
    while (!busy)
        usleep(100);
    say("thread", busy);
}

static void forbid_sockets(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_socket, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof(rules) / sizeof(*rules), rules};

    REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
            prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
}

static void exit_now(void)
{
    exit(0);
}

static void exec_program(void)
{
    REQUIRE(execv(*next_word, next_word) == 0);
}

static void set_variable(void)
{
    REQUIRE(putenv((char *)word()) == 0);
}

#ifndef STATIC
static void *plugin;

static void load_plugin(void)
{
    REQUIRE(plugin = dlopen(word(), RTLD_NOW));
}
static void call_plugin(void)
{
    ((void (*)(void))dlsym(plugin, "plugin_work"))();
}
static void unload_plugin(void)
{
    REQUIRE(dlclose(plugin) == 0);
}
#endif

static void nest(int depth)
{
    DFTRACER_C_FUNCTION_START();
    DFTRACER_C_FUNCTION_UPDATE_INT("depth", depth);
    if (depth < 3)
        nest(depth + 1);
    DFTRACER_C_FUNCTION_END();
}

static void *nest_often(void *unused)
{
    for (int i = 0; i < 200; i++)
        nest(1);
    return unused;
}

static void threads(void)
{
    pthread_t workers[4];

    for (int i = 0; i < 4; i++)
        REQUIRE(pthread_create(&workers[i], NULL, nest_often, NULL) == 0);
    for (int i = 0; i < 4; i++)
        pthread_join(workers[i], NULL);
}

static void *keep_library_busy(void *unused)
{
    while (busy) {
        nest(3);
        DFTRACER_C_INIT_NO_BIND(NULL, NULL, NULL);
    }
    return unused;
}

static void fork_among_threads(void)
{
    pthread_t workers[2];

    busy = 1;
    for (int i = 0; i < 2; i++)
        REQUIRE(pthread_create(&workers[i], NULL, keep_library_busy, NULL) == 0);
    for (int i = 0; i < 20; i++) {
        pid_t child = fork();

        if (child == 0) {
            nest(1);
            DFTRACER_C_FINI();
            _exit(0);
        }
        wait_for(child);
    }
    busy = 0;
    for (int i = 0; i < 2; i++)
        pthread_join(workers[i], NULL);
}

static void on_timer(int number)
{
    DFTRACER_C_FUNCTION_START();
    DFTRACER_C_FUNCTION_UPDATE_INT("signal", number);
    signals_seen++;
    DFTRACER_C_FUNCTION_END();
}

/* Regions in a handler that interrupts other regions. */
static void interrupt_regions(void)
{
    long rounds = 0;

    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_timer}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    for (; signals_seen < 100; rounds++)
        nest(3);
    signal(SIGALRM, SIG_IGN);
    say("rounds", rounds);
    say("signals", signals_seen);
}

static void finish_and_leave(int number)
{
    (void)number;
    DFTRACER_C_FINI();
    _exit(0);
}

/* The signal often lands inside malloc, whose lock is in use once there has been a thread. */
static void fini_in_handler(void)
{
    pthread_t thread;

    REQUIRE(pthread_create(&thread, NULL, keep_library_busy, NULL) == 0);
    pthread_join(thread, NULL);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = finish_and_leave}, NULL);
    ualarm(2000, 0);
    for (void *volatile block;; free(block))
        block = malloc(5000);
}

static void *read_forever(void *stream)
{
    flockfile(stream);
    busy = 1;
    fgetc(stream);
    return NULL;
}

static void hold_a_stream(void)
{
    pthread_t reader;
    int ends[2];

    REQUIRE(pipe(ends) == 0 &&
            pthread_create(&reader, NULL, read_forever, fdopen(ends[0], "r")) == 0);
    while (!busy)
        usleep(100);
}

static int count_entries(const char *path)
{
    DIR *folder = opendir(path);
    int count = -2;

    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static void require_untouched(void)
{
    sigset_t blocked, pending;

    REQUIRE(count_entries("/proc/self/task") == 1);
    REQUIRE(count_entries("/proc/self/fd") == 4 + atoi(word()));
    REQUIRE(waitpid(-1, NULL, WNOHANG | __WALL) < 0 && errno == ECHILD);
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    sigpending(&pending);
    REQUIRE(!sigismember(&blocked, SIGPIPE) && !sigismember(&blocked, SIGTERM));
    REQUIRE(!sigismember(&pending, SIGCHLD));
    for (int number = 1; number < SIGSYS; number++) {
        struct sigaction action;

        sigaction(number, NULL, &action);
        REQUIRE(action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN);
    }
}

static const struct step {
    const char *name;
    void (*run)(void);
} steps[] = {
    {"init", init}, /* LOG DIRS */
    {"init-no-bind", init_no_bind},
    {"fini", fini},
    {"begin", begin}, /* NAME */
    {"end", end},
    {"region", region},             /* NAME */
    {"tag", tag},                   /* KEY VALUE */
    {"metadata", metadata},         /* KEY VALUE */
    {"app", app_metadata},          /* KEY VALUE */
    {"write", write_file},          /* PATH */
    {"unflushed", leave_unflushed}, /* PATH */
    {"pause", pause_for_test},
    {"fork", fork_child},
    {"raw-clone", clone_child},
    {"_exit", leave_now},
    {"begin-on-thread", begin_on_thread}, /* NAME */
    {"spin", spin_in_regions},
    {"crash", crash},
    {"forbid-sockets", forbid_sockets},
    {"exit", exit_now},
    {"exec", exec_program},   /* PROGRAM STEP... */
    {"setenv", set_variable}, /* NAME=VALUE */
#ifndef STATIC
    {"dlopen", load_plugin}, /* PATH */
    {"call", call_plugin},
    {"dlclose", unload_plugin},
#endif
    {"threads", threads},
    {"fork-among-threads", fork_among_threads},
    {"interrupt", interrupt_regions},
    {"fini-in-handler", fini_in_handler},
    {"hold-a-stream", hold_a_stream},
    {"untouched", require_untouched}, /* INHERITED-DESCRIPTORS */
    {NULL, NULL},
};

int main(int argc, char **argv)
{
    REQUIRE(argc > 0 && (errno == 0 || getauxval(AT_SECURE))); /* setuid: libc sets it */
    for (next_word = argv + 1; *next_word;) {
        const struct step *step = steps;

        for (const char *name = word(); strcmp(step->name, name) != 0; step++)
            REQUIRE(step[1].name);
        step->run();
    }
    return 0;
}
