/*
 * single_hooks OBJECT: what an unrecorded process pays under the two syscall tracepoints, and under
 * fentry and fexit on each recorded call, and which calls of a recorded process each kind sees.
 * It prints lines of HOOKS MEASURE VALUE, with times in nanoseconds. For x86-64 only.
 */
#include "single_hooks.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <err.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define ROUNDS 15
#define CALLS 1000
#define I386_WRITE 4
#define COUNT(array) (sizeof(array) / sizeof(*(array)))

static const char *const RECORDED_CALLS[] = {
#define SYSCALL(name, ...) #name,
#include "bpf/syscall_table.h"
};

struct hooks {
    const char *name;
    int programs[2 * COUNT(RECORDED_CALLS)], links[2 * COUNT(RECORDED_CALLS)];
    size_t count;
};

static struct single_state *state;
static int file;

static long must(long result, const char *what)
{
    if (result < 0)
        err(1, "%s", what);
    return result;
}

static double now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e9 + now.tv_nsec;
}

static void call_getppid(void)
{
    syscall(SYS_getppid);
}

static void call_futex(void)
{
    syscall(SYS_futex, &file, FUTEX_WAKE_PRIVATE, 1);
}

static void call_read(void)
{
    char byte;

    must(read(file, &byte, 1), "read");
}

/* The best round is the one that no interrupt fell in. */
static void time_call(const struct hooks *hooks, const char *name, void (*call)(void))
{
    double best_ns = 0;

    for (int round = 0; round < ROUNDS; round++) {
        double start_ns = now_ns();

        for (int i = 0; i < CALLS; i++)
            call();
        double ns = (now_ns() - start_ns) / CALLS;

        best_ns = !round || ns < best_ns ? ns : best_ns;
    }
    printf("%s %s %.0f\n", hooks->name, name, best_ns);
}

static void time_calls(const struct hooks *hooks)
{
    time_call(hooks, "getppid", call_getppid);
    time_call(hooks, "futex", call_futex);
    time_call(hooks, "read", call_read);
}

static void make_plain_call(void)
{
    char bytes[MARKED_RESULT];

    must(read(file, bytes, sizeof(bytes)), "read");
}

static void make_refused_call(void)
{
    struct sock_filter refuse_read[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_read, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | MARKED_RESULT),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };

    must(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
               &(struct sock_fprog){COUNT(refuse_read), refuse_read}),
         "seccomp");
    if (read(file, NULL, 0) >= 0)
        errx(1, "the call was not refused");
}

static void make_32_bit_call(void)
{
    void *low =
        mmap(NULL, MARKED_RESULT, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT, -1, 0);
    long result = I386_WRITE;

    __asm__ volatile("int $0x80"
                     : "+a"(result)
                     : "b"(file), "c"(low), "d"(MARKED_RESULT)
                     : "memory", "r8", "r9", "r10", "r11");
    if (result != MARKED_RESULT)
        errx(1, "the 32-bit call failed");
}

static pid_t start_recorded(void (*call)(void), int input)
{
    pid_t child = must(fork(), "fork");

    if (child)
        return child;
    file = input;
    state->recorded[getpid() % SINGLE_INDEX] = true;
    call();
    state->recorded[getpid() % SINGLE_INDEX] = false;
    _exit(0);
}

static void report_seen(const struct hooks *hooks, const char *name, pid_t child)
{
    int status;

    if (waitpid(child, &status, 0) != child || status)
        errx(1, "the process that makes the call \"%s\" failed", name);
    printf("%s %s %lu\n", hooks->name, name, state->marked_exits);
    state->marked_exits = 0;
}

static void await_read(pid_t child)
{
    char path[64], call[2] = "";

    snprintf(path, sizeof(path), "/proc/%d/syscall", child);
    while (memcmp(call, "0 ", 2) != 0) {
        int fd = must(open(path, O_RDONLY), path);

        must(read(fd, call, sizeof(call)), path);
        close(fd);
        usleep(1000);
    }
}

static void measure(struct hooks *hooks)
{
    int ends[2];

    must(pipe(ends), "pipe");
    pid_t sleeper = start_recorded(make_plain_call, ends[0]);

    await_read(sleeper);
    double start_ns = now_ns();

    for (size_t i = 0; i < hooks->count; i++)
        hooks->links[i] = must(bpf_raw_tracepoint_open(NULL, hooks->programs[i]), "attach");
    printf("%s attach %.0f\n", hooks->name, now_ns() - start_ns);
    printf("%s programs %zu\n", hooks->name, hooks->count);

    must(write(ends[1], (char[MARKED_RESULT]){}, MARKED_RESULT), "write");
    report_seen(hooks, "in_flight", sleeper);
    report_seen(hooks, "plain", start_recorded(make_plain_call, file));
    report_seen(hooks, "refused", start_recorded(make_refused_call, file));
    report_seen(hooks, "32_bit", start_recorded(make_32_bit_call, file));
    time_calls(hooks);

    start_ns = now_ns();
    for (size_t i = 0; i < hooks->count; i++)
        close(hooks->links[i]);
    printf("%s detach %.0f\n", hooks->name, now_ns() - start_ns);
}

/* Negative if the kernel lacks the call. */
static int function_of(const struct btf *btf, const char *call)
{
    static const char *const PREFIXES[] = {"__x64_sys_new", "__x64_sys_", "__do_sys_"};
    int id = -1;

    for (size_t i = 0; i < COUNT(PREFIXES) && id < 0; i++) {
        char name[64];

        snprintf(name, sizeof(name), "%s%s", PREFIXES[i], call);
        id = btf__find_by_name_kind(btf, name, BTF_KIND_FUNC);
    }
    return id;
}

static int load_for(const struct bpf_program *model, int function)
{
    LIBBPF_OPTS(bpf_prog_load_opts, options, .attach_btf_id = function,
                .expected_attach_type = bpf_program__expected_attach_type(model));

    return must(bpf_prog_load(BPF_PROG_TYPE_TRACING, NULL, "Dual MIT/GPL",
                              bpf_program__insns(model), bpf_program__insn_cnt(model), &options),
                "load");
}

int main(int argc, char **argv)
{
    struct bpf_object *object = argc == 2 ? bpf_object__open(argv[1]) : NULL;
    struct btf *btf = btf__load_vmlinux_btf();

    if (!object || !btf || bpf_object__load(object))
        return 2;
#define PROGRAM(name) bpf_object__find_program_by_name(object, name)
    struct hooks every = {
        .name = "tracepoints",
        .programs = {bpf_program__fd(PROGRAM("every_enter")),
                     bpf_program__fd(PROGRAM("every_exit"))},
        .count = 2,
    };
    struct hooks single = {.name = "fentry"};

    for (size_t i = 0; i < COUNT(RECORDED_CALLS); i++) {
        int function = function_of(btf, RECORDED_CALLS[i]);

        if (function < 0)
            continue;
        single.programs[single.count++] = load_for(PROGRAM("single_enter"), function);
        single.programs[single.count++] = load_for(PROGRAM("single_exit"), function);
    }
    state = mmap(NULL, sizeof(*state), PROT_READ | PROT_WRITE, MAP_SHARED,
                 bpf_object__find_map_fd_by_name(object, ".data"), 0);
    if (state == MAP_FAILED)
        err(1, "mmap");
    file = must(open("/dev/zero", O_RDWR), "/dev/zero");
    time_calls(&(struct hooks){.name = "none"});
    measure(&single);
    measure(&every);
    return 0;
}
