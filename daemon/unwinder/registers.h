/* Registers by their DWARF numbers: all that the unwinder knows of the architecture. */
#pragma once

#include "bpf/stacks.h"

#include <elf.h>
#include <stdbool.h>
#include <stdint.h>

#ifdef __x86_64__
#define OWN_MACHINE EM_X86_64
#define REGISTER_SP 7
#define REGISTER_PC 16
#define REGISTER_RETURN REGISTER_PC
#define CALLEE_SAVED (1ull << 3 | 1ull << 6 | 0xfull << 12)
#define CODE_ADDRESS(value) (value)
#define CALL_SIZE_MAX 7
#define WORD_OF_REGISTER(number) \
    ((const uint8_t[]){10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0, 16}[number])

/* `end` follows CALL_SIZE_MAX bytes of code. A call is E8, or FF with a 2 in its ModRM byte. */
static inline bool ends_in_call(const uint8_t *end)
{
    for (int size = 2; size <= CALL_SIZE_MAX; size++) {
        unsigned operand = end[1 - size], mode = operand >> 6, base = operand & 7;
        bool has_index = mode != 3 && base == 4 && size > 2;
        bool is_absolute = !mode && (has_index ? end[2 - size] & 7 : base) == 5;

        if (end[-size] == 0xff && (operand >> 3 & 7) == 2 &&
            size == 2 + has_index + (mode == 1) + 4 * (mode == 2 || is_absolute))
            return true;
    }
    return end[-5] == 0xe8;
}
#else
#define OWN_MACHINE EM_AARCH64
#define REGISTER_SP 31
#define REGISTER_PC 32
#define REGISTER_RETURN 30
#define CALLEE_SAVED (0xfffull << 19)
#define CODE_ADDRESS(value) without_signature(value)
#define CALL_SIZE_MAX 4
#define WORD_OF_REGISTER(number) (number)

/* Which bits are the signature depends on the kernel's page size, and the CPU knows. */
static inline uint64_t without_signature(uint64_t address)
{
    register uint64_t link __asm__("x30") = address;

    __asm__("hint 7" : "+r"(link)); /* xpaclri, which older CPUs pass over */
    return link;
}

/* BL, or BLR with or without a signature. */
static inline bool ends_in_call(const uint8_t *end)
{
    return (end[-1] & 0xfc) == 0x94 || ((end[-1] & 0xfe) == 0xd6 && end[-2] == 0x3f);
}
#endif

#define REGISTERS (REGISTER_PC + 1)

struct registers {
    uint64_t known; /* a bit for each */
    uint64_t values[REGISTERS];
};

static inline struct registers registers_from(const struct user_registers *user)
{
    struct registers registers = {.known = (1ull << REGISTERS) - 1};

    for (int number = 0; number < REGISTERS; number++)
        registers.values[number] = user->words[WORD_OF_REGISTER(number)];
    return registers;
}
