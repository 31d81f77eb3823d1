/*
 * yardstick OBJECT empty|floor|idle|timed COMMAND...: runs the command under that pair of hooks.
 * With the floor's, it prints the number of records after the command's own output.
 */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define DRAIN_EVERY_US 20000

struct state {
    __u64 pid, start_ns;
};

static int count_record(void *count, void *record, size_t size)
{
    (void)record, (void)size;
    ++*(long *)count;
    return 0;
}

int main(int argc, char **argv)
{
    struct bpf_object *object = argc > 3 ? bpf_object__open(argv[1]) : NULL;
    struct bpf_program *program;
    long records = 0;
    int status, key = 0;

    if (!object || bpf_object__load(object))
        return 2;
    int state_fd = bpf_object__find_map_fd_by_name(object, ".data.state");
    struct ring_buffer *ring = ring_buffer__new(bpf_object__find_map_fd_by_name(object, "ring"),
                                                count_record, &records, NULL);

    bpf_object__for_each_program (program, object) {
        if (strstr(bpf_program__name(program), argv[2]) && !bpf_program__attach(program))
            return 2;
    }
    pid_t child = fork();

    if (!child) {
        bpf_map_update_elem(state_fd, &key, &(struct state){.pid = getpid()}, BPF_ANY);
        execv(argv[3], argv + 3);
        _exit(127);
    }
    while (!waitpid(child, &status, WNOHANG)) {
        usleep(DRAIN_EVERY_US);
        ring_buffer__consume(ring);
    }
    ring_buffer__consume(ring);
    if (records)
        printf("%ld\n", records);
    return status != 0;
}
