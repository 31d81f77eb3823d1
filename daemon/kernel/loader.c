#include "loader.h"

#include "needed_types.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <sched.h>
#include <utlist.h>

#define LICENSE "Dual MIT/GPL"
#define PROGRAMS_MAX 32 /* of an object */
#define LOG_SIZE (16 << 20)
#define UNJUDGED 1

/* A program as libbpf would have given it to the kernel. */
struct relocated {
    struct bpf_program *program;
    struct bpf_insn *code;
    size_t length;
    struct bpf_prog_load_opts options;
    int verdict; /* 0, a negative errno, or UNJUDGED */
    struct relocated *next;
};

struct opened {
    struct bpf_object *object;
    struct needed_types *types;
    struct opened *next;
};

static pthread_mutex_t lists_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t verifying_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct relocated *all_programs;
static struct opened *all_objects;
static bool is_debugging;

static void *copy_of(const void *bytes, size_t size)
{
    return size ? memcpy(must(malloc(size)), bytes, size) : NULL;
}

/* libbpf calls this just before it loads a program, and then loads one that does nothing. */
static int set_aside(struct bpf_program *program, struct bpf_prog_load_opts *given,
                     long cookie __attribute__((unused)))
{
    struct bpf_insn nothing[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K},
                                 {.code = BPF_JMP | BPF_EXIT}};
    struct relocated *own = NEW(struct relocated);
    size_t lines = is_debugging ? given->line_info_cnt : 0;

    own->program = program;
    own->length = bpf_program__insn_cnt(program);
    own->code = copy_of(bpf_program__insns(program), own->length * sizeof(*own->code));
    own->verdict = UNJUDGED;
    own->options.sz = sizeof(own->options);
    own->options.expected_attach_type = given->expected_attach_type;
    own->options.prog_flags = given->prog_flags;
    own->options.prog_btf_fd = given->prog_btf_fd;
    own->options.attach_btf_id = given->attach_btf_id;
    own->options.func_info =
        copy_of(given->func_info, (size_t)given->func_info_cnt * given->func_info_rec_size);
    own->options.func_info_cnt = given->func_info_cnt;
    own->options.func_info_rec_size = given->func_info_rec_size;
    own->options.line_info = copy_of(given->line_info, lines * given->line_info_rec_size);
    own->options.line_info_cnt = lines;
    own->options.line_info_rec_size = given->line_info_rec_size;
    given->func_info_cnt = given->line_info_cnt = 0;
    given->func_info = given->line_info = NULL;
    LOCKED(&lists_mutex);

    LL_PREPEND(all_programs, own);
    return bpf_program__set_insns(program, nothing, ARRAY_SIZE(nothing));
}

static int print_libbpf(enum libbpf_print_level level, const char *format, va_list arguments)
{
    return level == LIBBPF_WARN ? vfprintf(stderr, format, arguments) : 0;
}

static void prepare_libbpf(void)
{
    static const struct {
        const char *section;
        enum bpf_prog_type type;
    } kinds[] = {
        {"tp_btf+", BPF_PROG_TYPE_TRACING},       {"tp+", BPF_PROG_TYPE_TRACEPOINT},
        {"raw_tp", BPF_PROG_TYPE_RAW_TRACEPOINT}, {"perf_event", BPF_PROG_TYPE_PERF_EVENT},
        {"uprobe", BPF_PROG_TYPE_KPROBE},         {"socket", BPF_PROG_TYPE_SOCKET_FILTER},
    };
    LIBBPF_OPTS(libbpf_prog_handler_opts, options, .prog_prepare_load_fn = set_aside);

    is_debugging = !strcasecmp(getenv("DFTRACER_LOG_LEVEL") ?: "", "DEBUG");
    libbpf_set_print(is_debugging ? print_libbpf : NULL);
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
        libbpf_register_prog_handler(kinds[i].section, kinds[i].type,
                                     kinds[i].type == BPF_PROG_TYPE_TRACING ? BPF_TRACE_RAW_TP : 0,
                                     &options);
}

struct bpf_object *loader_open(const char *name, const char *bytes, size_t size)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct needed_types *types = needed_types_new();
    LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = name,
                .btf_custom_path = needed_types_path(types));

    pthread_once(&once, prepare_libbpf);
    struct bpf_object *object = bpf_object__open_mem(bytes, size, &options);

    if (!object) {
        int error = errno;

        needed_types_free(types);
        errno = error;
        return NULL;
    }
    needed_types_begin(types, bpf_object__btf(object));
    struct opened *own = NEW(struct opened);
    LOCKED(&lists_mutex);

    *own = (struct opened){.object = object, .types = types};
    LL_PREPEND(all_objects, own);
    return object;
}

static struct relocated *find(const struct bpf_program *program)
{
    LOCKED(&lists_mutex);
    struct relocated *own;

    LL_SEARCH_SCALAR(all_programs, own, program, program);
    return own;
}

/* They are the caller's from here on. NULL if they have been taken. */
static struct needed_types *take_types(const struct bpf_object *object)
{
    LOCKED(&lists_mutex);
    struct opened *own;

    LL_SEARCH_SCALAR(all_objects, own, object, object);
    if (!own)
        return NULL;
    struct needed_types *types = own->types;

    LL_DELETE(all_objects, own);
    free(own);
    return types;
}

static void pass_verdict(struct relocated *own, int verdict)
{
    free(own->code);
    free((void *)own->options.func_info);
    free((void *)own->options.line_info);
    own->code = NULL;
    own->options.func_info = own->options.line_info = NULL;
    STORE(own->verdict, verdict);
}

static void forget(struct relocated *own)
{
    LOCKED(&lists_mutex);

    LL_DELETE(all_programs, own);
    pass_verdict(own, -ECANCELED);
    free(own);
}

void loader_close(struct bpf_object *object)
{
    struct bpf_program *program;

    if (!object)
        return;
    needed_types_free(take_types(object));
    bpf_object__for_each_program (program, object) {
        struct relocated *own = find(program);

        if (own)
            forget(own);
    }
    bpf_object__close(object);
}

int loader_aim(struct bpf_program *program)
{
    const char *slash = strchr(bpf_program__section_name(program), '/');

    return bpf_program__type(program) == BPF_PROG_TYPE_TRACING && slash
               ? bpf_program__set_attach_target(program, 0, slash + 1)
               : 0;
}

/* From here on, libbpf takes that descriptor for the program. */
static int put_in_place(const struct bpf_program *program, int fd)
{
    return fd < 0 || dup3(fd, bpf_program__fd(program), O_CLOEXEC) < 0 ? -errno : 0;
}

/* With something that is no program, so that attaching it fails and does not record nothing. */
static int block(const struct bpf_program *program)
{
    AUTO_CLOSE int fd = open("/", O_PATH | O_CLOEXEC);

    return put_in_place(program, fd);
}

int loader_relocate(struct bpf_object *object)
{
    struct needed_types *types = take_types(object);
    struct bpf_program *program;
    int result = needed_types_wait(types) ?: bpf_object__load(object);

    needed_types_free(types);
    bpf_object__for_each_program (program, object)
        if (!result && bpf_program__autoload(program))
            result = block(program);
    return result;
}

static int load_into_kernel(struct relocated *own)
{
    return bpf_prog_load(bpf_program__type(own->program), bpf_program__name(own->program), LICENSE,
                         own->code, own->length, &own->options);
}

static void print_refusal(struct relocated *own)
{
    AUTO_FREE char *log = must(calloc(1, LOG_SIZE));

    own->options.log_buf = log;
    own->options.log_size = LOG_SIZE;
    own->options.log_level = 1;
    close_fd(&(int){load_into_kernel(own)});
    fprintf(stderr, "the verifier refused %s:\n%s\n", bpf_program__name(own->program), log);
}

struct batch {
    struct relocated *programs[PROGRAMS_MAX];
    size_t count, taken;
};

static void *work_on(void *argument)
{
    struct batch *batch = argument;

    for (size_t i; (i = INCREASE(batch->taken, 1) - 1) < batch->count;) {
        struct relocated *own = batch->programs[i];
        AUTO_CLOSE int fd = load_into_kernel(own);

        if (fd < 0 && is_debugging)
            print_refusal(own);
        pass_verdict(own, fd < 0 ? fd : put_in_place(own->program, fd));
    }
    return NULL;
}

static int longest_first(const void *a, const void *b)
{
    return (int)(*(struct relocated *const *)b)->length -
           (int)(*(struct relocated *const *)a)->length;
}

void loader_verify(struct bpf_program *const *programs, size_t count)
{
    LOCKED(&verifying_mutex);
    struct batch batch = {};
    pthread_t helpers[PROGRAMS_MAX];
    size_t started = 0, cpus = PROGRAMS_MAX;
    cpu_set_t allowed;

    for (size_t i = 0; i < count && batch.count < PROGRAMS_MAX; i++) {
        struct relocated *own = find(programs[i]);

        if (own && own->verdict == UNJUDGED)
            batch.programs[batch.count++] = own;
    }
    qsort(batch.programs, batch.count, sizeof(void *), longest_first);
    if (!sched_getaffinity(0, sizeof(allowed), &allowed))
        cpus = CPU_COUNT(&allowed);
    while (started + 1 < batch.count && started + 1 < cpus &&
           !pthread_create(&helpers[started], NULL, work_on, &batch))
        started++;
    work_on(&batch);
    while (started)
        pthread_join(helpers[--started], NULL);
}

int loader_require(struct bpf_program *program)
{
    const struct relocated *own = find(program);

    if (own && LOAD(own->verdict) == UNJUDGED)
        loader_verify(&program, 1);
    return own ? LOAD(own->verdict) : -ENOENT;
}

bool loader_is_ready(const struct bpf_program *program)
{
    const struct relocated *own = find(program);

    return own && !LOAD(own->verdict);
}

void loader_discard(struct bpf_program *program)
{
    LOCKED(&verifying_mutex);
    struct relocated *own = find(program);

    if (own)
        pass_verdict(own, block(program) ?: -ECANCELED);
}

int loader_load(struct bpf_object *object)
{
    struct bpf_program *program, *programs[PROGRAMS_MAX];
    size_t count = 0;
    int result = 0;

    bpf_object__for_each_program (program, object) {
        if (!bpf_program__autoload(program))
            continue;
        if (count == PROGRAMS_MAX)
            return -E2BIG;
        programs[count++] = program;
        result = result ?: loader_aim(program);
    }
    if ((result = result ?: loader_relocate(object)))
        return result;
    loader_verify(programs, count);
    for (size_t i = 0; i < count && !result; i++)
        result = loader_require(programs[i]);
    return result;
}
