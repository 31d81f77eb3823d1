/* `dftracerd check`: uses each kernel feature for a moment, as the service would. */
#include "kernel/hooks.h"
#include "kernel/preemption.h"
#include "kernel/programs.h"
#include "kernel/ring.h"
#include "layers/table.h"
#include "lib/client/kernel_features.h"
#include "modes.h"

#include <bpf/libbpf.h>
#include <link.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define RING_SIZE (64 << 10)

/* The kernel raises it while the probe is attached. It must lie in the file, so not in .bss. */
static unsigned short semaphore __attribute__((section(".probes"), used));

__attribute__((noinline)) static void probed_function(void)
{
    asm volatile("nop");
}

/* Turns an address into an offset in the first object, which is this program. */
static int to_file_offset(struct dl_phdr_info *program, size_t size, void *argument)
{
    uintptr_t *place = argument, address = *place - program->dlpi_addr;

    (void)size;
    for (const ElfW(Phdr) *segment = program->dlpi_phdr;
         segment < program->dlpi_phdr + program->dlpi_phnum; segment++)
        if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz)
            *place = address - segment->p_vaddr + segment->p_offset;
    return 1;
}

static int attach_uprobe(struct failure *failure)
{
    uintptr_t site = (uintptr_t)probed_function, counter = (uintptr_t)&semaphore;

    dl_iterate_phdr(to_file_offset, &site);
    dl_iterate_phdr(to_file_offset, &counter);
    LIBBPF_OPTS(bpf_uprobe_opts, options, .ref_ctr_offset = counter);

    if (!bpf_program__attach_uprobe_opts(program_named("on_region"), getpid(), "/proc/self/exe",
                                         site, &options))
        return fail(failure, errno, "cannot attach a uprobe: %m");
    return LOAD(semaphore) ? 0 : fail(failure, EIO, "the kernel did not raise the counter");
}

/* In a child, whose exit takes everything out of the kernel again. `then` may be NULL. */
static int load_apart(const char *variant, feature_trial *then, struct failure *failure)
{
    struct failure *shared =
        mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t child = shared == MAP_FAILED ? -1 : fork();
    int status = -1;

    if (child < 0)
        return fail(failure, errno, "cannot start the trial: %m");
    if (child == 0)
        _exit(layers_load(variant, shared) || programs_load_late(shared) || (then && then(shared)));
    waitpid(child, &status, 0);
    *failure = *shared;
    munmap(shared, sizeof(*shared));
    if (!status)
        return 0;
    if (!failure->error)
        return fail(failure, EIO, "the trial ended with wait status %d", status);
    char *advice = strstr(failure->text, "; see `");

    if (advice)
        *advice = '\0'; /* it leads here */
    return -failure->error;
}

static int try_rings(struct failure *failure)
{
    static struct ring ring;
    int result = ring_create(&ring, RING_SIZE);

    if (result == -EPERM)
        return fail(failure, EPERM,
                    "permission denied, by seccomp or a user namespace: run this on the host");
    return result ? fail(failure, -result, "cannot create one: %s", strerror(-result)) : 0;
}

static int try_portable(struct failure *failure)
{
    return load_apart("portable", NULL, failure);
}

static int try_modern(struct failure *failure)
{
    return load_apart("modern", NULL, failure);
}

static int attach_hooks(struct failure *failure)
{
    return hooks_acquire(failure) ?: hooks_follow_cgroups(failure);
}

static int try_hooks(struct failure *failure)
{
    return load_apart(NULL, attach_hooks, failure);
}

static int try_unskipped(struct failure *failure)
{
    return kernel_preempts_hooks() ? load_apart("preemptible", attach_hooks, failure) : 0;
}

static int try_uprobes(struct failure *failure)
{
    return load_apart(NULL, attach_uprobe, failure);
}

static uint16_t layer_on_trial;

static int require_layer(struct failure *failure)
{
    return layers_acquire(layer_on_trial)
               ? 0
               : fail(failure, EOPNOTSUPP,
                      "the programs for it did not load, or cannot be attached");
}

static int try_layer(uint16_t layer, struct failure *failure)
{
    layer_on_trial = layer;
    return load_apart(NULL, require_layer, failure);
}

static int try_io_uring(struct failure *failure)
{
    return try_layer(LAYER_BIT(IO_URING), failure);
}

static int try_faults(struct failure *failure)
{
    return try_layer(LAYER_BIT(FAULTS), failure);
}

static int try_waits(struct failure *failure)
{
    return try_layer(LAYER_BIT(WAITS), failure);
}

static int try_stacks(struct failure *failure)
{
    return try_layer(LAYER_BIT(STACKS), failure);
}

int check_main(struct options *options)
{
    static feature_trial *const trials[FEATURE_COUNT] = {
        [FEATURE_RINGS] = try_rings,     [FEATURE_PORTABLE] = try_portable,
        [FEATURE_MODERN] = try_modern,   [FEATURE_HOOKS] = try_hooks,
        [FEATURE_UPROBES] = try_uprobes, [FEATURE_IO_URING] = try_io_uring,
        [FEATURE_FAULTS] = try_faults,   [FEATURE_UNSKIPPED] = try_unskipped,
        [FEATURE_WAITS] = try_waits,     [FEATURE_STACKS] = try_stacks,
    };

    (void)options;
    AUTO_FREE char *missing = missing_capabilities();
    AUTO_FREE char *lack = format_string("this process lacks %s", missing);
    bool privileged = has_tracing_privilege();

    signal(SIGCHLD, SIG_DFL); /* if ignored, a trial's status would be lost */
    bool usable = features_report(privileged ? trials : NULL);

    if (!privileged)
        print_finding(GRADE_FAILED, "privileges", "this process may not load eBPF programs",
                      "run this with sudo, or see `dftracer-ctl doctor`, which needs no privilege");
    else if (*missing)
        print_finding(GRADE_NOTE, "privileges", lack, "grant those to serve other users");
    else
        print_finding(GRADE_OK, "privileges", "enough to trace, and to serve other users", NULL);
    return usable && privileged ? 0 : EXIT_FAILURE;
}
