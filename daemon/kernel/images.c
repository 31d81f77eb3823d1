#include "images.h"

#include "extension.h"
#include "programs.h"
#include "tables.h"

#include <bpf/libbpf.h>
#include <linux/version.h>
#include <sys/utsname.h>

static struct image_entry *images;
static struct stack_settings *settings;
static int command_fd;
static uint32_t last_epoch;

static unsigned version_in(const char *text)
{
    unsigned parts[3] = {};

    for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
        char *end;

        parts[i] = strtoul(text, &end, 10);
        if (*end != '.')
            break;
        text = end + 1;
    }
    return KERNEL_VERSION(parts[0], parts[1], parts[2]);
}

/* Debian's and Ubuntu's releases end in 0, whatever they are. */
static unsigned kernel_version(void)
{
    AUTO_FCLOSE FILE *ubuntu = fopen("/proc/version_signature", "re");
    struct utsname names;
    char word[64];

    if (ubuntu && fscanf(ubuntu, "%*s %*s %63s", word) == 1)
        return version_in(word);
    uname(&names);
    const char *debian = strstr(names.version, "Debian ");

    return version_in(debian ? debian + strlen("Debian ") : names.release);
}

/*
 * From 5.19, a hardened copy from a process takes a lock that an interrupt may find held, and the
 * CPU then spins for ever. "mm: Fix copy_from_user_nofault()" ended that.
 */
static bool may_read_in_interrupts(void)
{
    unsigned version = kernel_version();

    return version < KERNEL_VERSION(5, 19, 0) || version >= KERNEL_VERSION(6, 3, 13) ||
           (version >= KERNEL_VERSION(6, 1, 39) && version < KERNEL_VERSION(6, 2, 0));
}

void kernel_map_images(struct bpf_object *object)
{
    settings = extension_map_table(object, ".data.stacks", sizeof(*settings));
    settings->reads_in_interrupts = may_read_in_interrupts();
    command_fd = bpf_program__fd(bpf_object__find_program_by_name(object, "run_image_command"));
    images = extension_map_table(object, "images", PROCESS_SLOTS * sizeof(*images));
}

void kernel_set_tick(uint64_t ns)
{
    STORE(settings->tick_ns, ns);
}

static struct image_entry *entry_of(uint64_t id)
{
    struct image_entry *image = images ? &images[PROCESS_SLOT(IMAGE_PROCESS(id))] : NULL;

    return image && IMAGE_ID(LOAD(image->process), LOAD(image->exec_id)) == id ? image : NULL;
}

static int run(enum image_command command, int proc, uint64_t image)
{
    return run_program(command_fd, (uint64_t[COMMAND_WORDS]){command, proc, image});
}

void kernel_watch_image(const struct process_entry *entry)
{
    uint64_t id = IMAGE_ID(entry->serial, LOAD(entry->exec_id));
    const struct image_entry *image = entry_of(id);

    if (!images || (image && LOAD(image->changes) == LOAD(entry->changes)))
        return;
    AUTO_CLOSE int proc = kernel_open_process(entry, 0);

    if (proc >= 0)
        run(IMAGE_WATCH, proc, id);
}

uint32_t kernel_image_mappings(uint64_t id)
{
    const struct image_entry *image = entry_of(id);
    uint32_t mappings = image ? LOAD(image->mappings) : 0;

    return entry_of(id) ? mappings : 0;
}

bool kernel_runs_image(int proc, uint64_t image)
{
    return images && run(IMAGE_CHECK, proc, image) == 0;
}

bool kernel_has_layout(uint64_t id)
{
    const struct image_entry *image = entry_of(id);

    return image && LOAD(image->python_image) == id;
}

void kernel_set_layout(uint64_t id, const struct python_layout *layout)
{
    struct image_entry *image = entry_of(id);

    if (!image)
        return;
    image->python = *layout;
    STORE(image->python_epoch, INCREASE(last_epoch, 1));
    STORE(image->python_image, id);
}
