#include "probe.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#if defined(__x86_64__)
#define REGISTERS "8@%rdi 8@%rsi 8@%rdx 8@%rcx 4@%r8d"
#define FUNCTION_ENTRY "endbr64\n"
#elif defined(__aarch64__)
#define REGISTERS "8@x0 8@x1 8@x2 8@x3 4@x4"
#define FUNCTION_ENTRY "hint 34\n" /* bti c */
#else
#error "the probe is written for x86-64 and AArch64"
#endif

/*
 * The kernel counts in the first writable mapping of the semaphore's page of the file. lld starts
 * the data segment on the last page of the relocated one, so the semaphore must begin a page.
 */
volatile unsigned short dft_semaphore
    __attribute__((section(".probes"), aligned(DFT_LARGEST_PAGE), used));

_Atomic enum dft_offers dft_offers;

static __thread uint32_t sequence;

/* A SystemTap note for the nop at .Ldft_NAME. */
#define PROBE_NOTE(name, arguments)                             \
    ".pushsection .note.stapsdt, \"\", %note\n"                 \
    ".balign 4\n"                                               \
    ".4byte 8, 2f - 1f, 3\n"                                    \
    ".asciz \"stapsdt\"\n"                                      \
    "1: .8byte .Ldft_" name ", _.stapsdt.base, dft_semaphore\n" \
    ".asciz \"dftracer\", \"" name "\", \"" arguments "\"\n"    \
    "2: .balign 4\n"                                            \
    ".popsection\n"

/*
 * The probe `event` is a function in assembly so that no optimiser can copy the site, and so that
 * the arguments are in the registers of the calling convention. The probe `arm` is dftracerd's own,
 * and is reached only for what the ring does not carry, since a trap costs far more than a region.
 */
void dft_probe(const struct dftracer_probe_record *record, const char *name, const char *category,
               uint64_t duration_ns, uint32_t kind) DFT_HIDDEN;
void dft_arm_probe(const struct dftracer_probe_record *record) DFT_HIDDEN;

/* clang-format off */
__asm__(".pushsection .text\n"
        ".balign 16\n"
        ".globl dft_probe, dft_arm_probe, dft_event_site\n"
        ".hidden dft_probe, dft_arm_probe, dft_event_site\n"
        ".type dft_probe, %function\n"
        "dft_probe:\n"
        ".cfi_startproc\n" FUNCTION_ENTRY
        "dft_event_site:\n"
        ".Ldft_event: nop\n"
        "ret\n"
        "dft_arm_probe:\n" FUNCTION_ENTRY
        ".Ldft_arm: nop\n"
        "ret\n"
        ".cfi_endproc\n"
        ".size dft_probe, . - dft_probe\n"
        ".popsection\n"

        PROBE_NOTE("event", REGISTERS)
        PROBE_NOTE("arm", "")

        /* Every probe of a file shares this byte, by which tools notice prelinking. */
        ".pushsection .stapsdt.base, \"aG\", %progbits, .stapsdt.base, comdat\n"
        ".weak _.stapsdt.base\n"
        ".hidden _.stapsdt.base\n"
        "_.stapsdt.base: .space 1\n"
        ".size _.stapsdt.base, 1\n"
        ".popsection\n");
/* clang-format on */

/*
 * The daemon's syscall hook sees this for half of what a uprobe's trap costs. It wakes nobody, and
 * is a call that sandboxes allow, since libc's own locks make it.
 */
static void offer_record(const struct dftracer_probe_record *record)
{
    int saved_errno = errno;

    syscall(SYS_futex, record, FUTEX_WAKE_PRIVATE, DFTRACER_PROBE_WAKE);
    errno = saved_errno;
}

const void *dft_probe_address(void)
{
    return (const void *)dft_probe;
}

void dft_probe_fire(struct dftracer_probe_record *record, const char *category, uint32_t listeners)
{
    bool is_wanted = listeners & (DFT_PROBE_UNTIL_READ | DFT_PROBE_ALWAYS);

    record->sequence = ++sequence;
    if (dft_offers == DFT_OFFERS_ALL || (is_wanted && dft_offers == DFT_OFFERS_IN_PLACE_OF_PROBE))
        offer_record(record);
    else if (is_wanted)
        dft_arm_probe(record);
    dft_probe(record, (const char *)(record + 1), category,
              record->start_ns ? record->end_ns - record->start_ns : 0, record->kind);
}

void dft_probe_announce(const struct dft_writer *writer)
{
    struct {
        struct dftracer_probe_record head;
        char empty_name_and_category[2];
    } record = {.head = {
                    .version = DFTRACER_PROBE_VERSION,
                    .kind = DFTRACER_PROBE_RING,
                    .size = sizeof(record.head) + sizeof(record.empty_name_and_category),
                    .start_ns = (uintptr_t)writer->ring,
                    .sequence = ++sequence,
                    .level = writer->tid,
                }};

    dft_arm_probe(&record.head);
}
