#include "bare_code.h"

#include "lib/base/basics.h"

#define WIDTH 4 /* of every instruction */
#define VDSO_FUNCTION_MAX 4096
/* From the stack pointer at a handler's return, past a siginfo and into the ucontext. */
#define SIGNAL_REGISTERS_AT 312

struct pattern {
    uint32_t mask, bits;
};

static const struct pattern SIGNAL_RETURN[] = {
    {0xffffffff, 0xd503201f}, /* nop, at which a return address less 1 points */
    {0xffffffff, 0xd2801168}, /* mov x8, __NR_rt_sigreturn */
    {0xffffffff, 0xd4000001}, /* svc 0 */
};

static const struct pattern STUB[] = {
    {0x9f00001f, 0x90000010}, /* adrp x16 */
    {0xffc003ff, 0xf9400211}, /* ldr x17, [x16, ...] */
    {0xffc003ff, 0x91000210}, /* add x16, x16, ... */
    {0xffffffff, 0xd61f0220}, /* br x17 */
};

/* Whatever may move the stack pointer, or spend the link register. */
static const struct pattern MAKES_FRAME[] = {
    {0xbf80001f, 0x9100001f}, /* add or sub sp, ..., a number */
    {0xbfe0001f, 0x8b20001f}, /* the same with a register */
    {0x3b8003e0, 0x298003e0}, /* stp ..., [sp, ...]! */
    {0x3b200fe0, 0x38000fe0}, /* str ..., [sp, ...]! */
    {0xfc000000, 0x94000000}, /* bl */
    {0xfeff0000, 0xd63f0000}, /* blr */
};

static bool matches(const struct bare_code *code, uint64_t address, const struct pattern *patterns,
                    size_t count)
{
    uint32_t word;

    for (size_t i = 0; i < count; i++)
        if (!code->memory.read(&code->memory, address + i * WIDTH, &word, WIDTH) ||
            (word & patterns[i].mask) != patterns[i].bits)
            return false;
    return true;
}

/* Where the sequence begins that the address is in, or 0. */
static uint64_t start_of(const struct bare_code *code, uint64_t address,
                         const struct pattern *patterns, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (matches(code, address - i * WIDTH, patterns, count))
            return address - i * WIDTH;
    return 0;
}

static bool makes_frame(const struct bare_code *code, uint64_t address)
{
    for (size_t i = 0; i < ARRAY_SIZE(MAKES_FRAME); i++)
        if (matches(code, address, &MAKES_FRAME[i], 1))
            return true;
    return false;
}

static bool is_leaf_of_vdso(const struct bare_code *code)
{
    if (!code->symbol || !starts_with(code->symbol, "__kernel_") || code->size > VDSO_FUNCTION_MAX)
        return false;
    for (uint64_t at = 0; at < code->size; at += WIDTH)
        if (makes_frame(code, code->start + at))
            return false;
    return true;
}

struct rules *bare_code_rules(const struct bare_code *code, uint64_t address)
{
    address -= address % WIDTH;
    if (start_of(code, address, SIGNAL_RETURN, ARRAY_SIZE(SIGNAL_RETURN)))
        return rules_of_signal(SIGNAL_REGISTERS_AT);
    uint64_t stub = start_of(code, address, STUB, ARRAY_SIZE(STUB));

    /* The first stub, which binds the others, pushes before it goes on as they do. */
    return (stub && !makes_frame(code, stub - WIDTH)) || is_leaf_of_vdso(code) ? rules_of_leaf()
                                                                               : NULL;
}
