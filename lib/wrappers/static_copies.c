#include "static_copies.h"

#include "reports.h"

#include <errno.h>
#include <sys/auxv.h>
#include <sys/param.h>

/* Of one segment. Searching it makes the kernel read it. */
#define CONSTANTS_MAX (16 << 20)
#define VARIABLES_MAX (1 << 20)

static uint32_t ring_at_load;

static bool holds(const struct module *module, unsigned flags, const char *mark, size_t limit)
{
    for (size_t i = 0; mark && i < module->segment_count; i++) {
        const Elf64_Phdr *segment = &module->segments[i];

        if (segment->p_type == PT_LOAD && segment->p_flags == flags &&
            memmem((void *)(module->base + segment->p_vaddr), MIN(segment->p_filesz, limit), mark,
                   strlen(mark)))
            return true;
    }
    return false;
}

/* Some linkers put the constants behind the code, in one segment. */
static unsigned flags_of_constants(const struct module *module)
{
    for (size_t i = 0; i < module->segment_count; i++)
        if (module->segments[i].p_type == PT_LOAD && module->segments[i].p_flags == PF_R)
            return PF_R;
    return PF_R | PF_X;
}

static void search_program(const struct modules *modules, void *is_found)
{
    const struct module *program = modules->all;

    for (size_t i = 0; i < COUNT_OF(wrapped_layer.constant_marks); i++)
        *(bool *)is_found |= holds(program, flags_of_constants(program),
                                   wrapped_layer.constant_marks[i], CONSTANTS_MAX);
}

void static_copies_report_program(void)
{
    bool is_found = false;

    ring_at_load = dft_ring_generation;
    modules_visit(search_program, &is_found);
    if (is_found)
        report_library(DFT_FORM_UNWRAPPED, (const char *)getauxval(AT_EXECFN), "reason", "static");
}

static void search_libraries(const struct modules *modules, void *unused)
{
    (void)unused;
    for (const struct module *module = modules->all + 1; module < modules->all + modules->count;
         module++)
        if (!module_definition(module, wrapped_layer.anchor, NULL) &&
            holds(module, PF_R | PF_W, wrapped_layer.variable_mark, VARIABLES_MAX))
            report_library(DFT_FORM_UNWRAPPED, module->path, "reason", "static");
}

/* Not in a forked child, where the lock of the modules may be held by a thread that is gone. */
__attribute__((destructor)) static void report_libraries(void)
{
    int saved_errno = errno;

    if (wrapped_layer.variable_mark && ring_at_load == dft_ring_generation && dft_recording())
        modules_visit(search_libraries, NULL);
    errno = saved_errno;
}
