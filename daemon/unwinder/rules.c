#include "rules.h"

#include "lib/base/basics.h"

#include <dwarf.h>

#define OPERATIONS_MAX 256
#define DEPTH_MAX 16
#define FRAME_ADDRESS REGISTERS /* as a register's number */

struct operation {
    uint8_t atom;
    uint64_t first, second;
};

struct rules {
    bool is_signal, is_outermost;
    uint64_t unchanged; /* a bit for each register */
    uint16_t count;
    struct rule {
        uint8_t number;
        bool is_value; /* or else the address of one */
        uint16_t start, count;
    } rules[REGISTERS + 1];       /* the frame's address comes first */
    struct operation *operations; /* they follow */
};

struct machine {
    const struct registers *registers;
    const struct memory *stack;
    uint64_t frame_address;
    size_t depth;
    uint64_t values[DEPTH_MAX];
};

struct draft {
    struct rules rules;
    struct operation operations[OPERATIONS_MAX];
    size_t used;
};

static void add_rule(struct draft *draft, int number, const Dwarf_Op *operations, size_t count)
{
    uint8_t last = operations[count - 1].atom;
    bool is_value = number == FRAME_ADDRESS || last == DW_OP_stack_value || last == DW_OP_regx;

    count -= last == DW_OP_stack_value;
    if (count > OPERATIONS_MAX - draft->used)
        count = 0; /* which fails when it is used */
    draft->rules.rules[draft->rules.count++] = (struct rule){number, is_value, draft->used, count};
    for (size_t i = 0; i < count; i++)
        draft->operations[draft->used++] =
            (struct operation){operations[i].atom, operations[i].number, operations[i].number2};
}

static void add_register(struct draft *draft, Dwarf_Frame *frame, int number)
{
    Dwarf_Op room[3], *operations;
    size_t count;

    if (dwarf_frame_register(frame, number, room, &operations, &count))
        return;
    if (count)
        add_rule(draft, number, operations, count);
    else if (number == REGISTER_RETURN && operations) /* it is said to be undefined */
        draft->rules.is_outermost = true;
    else /* libdw's own list of those that a callee keeps lacks rbx */
        draft->rules.unchanged |= CALLEE_SAVED & 1ull << number;
}

static struct rules *finish(const struct draft *draft)
{
    struct rules *rules = must(malloc(sizeof(*rules) + draft->used * sizeof(struct operation)));

    *rules = draft->rules;
    rules->operations =
        memcpy(rules + 1, draft->operations, draft->used * sizeof(struct operation));
    return rules;
}

struct rules *rules_at(Dwarf_CFI *cfi, uint64_t address)
{
    AUTO_FREE Dwarf_Frame *frame = NULL;
    struct draft draft = {};
    Dwarf_Op *operations;
    size_t count;

    if (!cfi || dwarf_cfi_addrframe(cfi, address, &frame) ||
        dwarf_frame_info(frame, NULL, NULL, &draft.rules.is_signal) != REGISTER_RETURN ||
        dwarf_frame_cfa(frame, &operations, &count) || !count)
        return NULL;
    add_rule(&draft, FRAME_ADDRESS, operations, count);
    for (int number = 0; number < REGISTERS; number++)
        add_register(&draft, frame, number);
    return finish(&draft);
}

static void add_place_on_stack(struct draft *draft, int number, uint64_t offset)
{
    add_rule(draft, number,
             &(Dwarf_Op){.atom = DW_OP_bregx, .number = REGISTER_SP, .number2 = offset}, 1);
}

struct rules *rules_of_leaf(void)
{
    struct draft draft = {.rules.unchanged = CALLEE_SAVED};

    add_place_on_stack(&draft, FRAME_ADDRESS, 0);
    return finish(&draft);
}

struct rules *rules_of_signal(uint64_t offset)
{
    struct draft draft = {.rules.is_signal = true};

    add_place_on_stack(&draft, FRAME_ADDRESS, 0);
    for (int number = 0; number < REGISTERS; number++)
        add_place_on_stack(&draft, number, offset + number * sizeof(uint64_t));
    return finish(&draft);
}

bool rules_are_of_signal(const struct rules *rules)
{
    return rules && rules->is_signal;
}

static bool push(struct machine *machine, uint64_t value)
{
    if (machine->depth == DEPTH_MAX)
        return false;
    machine->values[machine->depth++] = value;
    return true;
}

static bool push_register(struct machine *machine, uint64_t number, uint64_t offset)
{
    return number < REGISTERS && (machine->registers->known >> number & 1) &&
           push(machine, machine->registers->values[number] + offset);
}

static bool combine(uint8_t atom, uint64_t *left, uint64_t right)
{
    switch (atom) {
    case DW_OP_plus:
        *left += right;
        return true;
    case DW_OP_minus:
        *left -= right;
        return true;
    case DW_OP_mul:
        *left *= right;
        return true;
    case DW_OP_and:
        *left &= right;
        return true;
    case DW_OP_shl:
        *left <<= right & 63;
        return true;
    case DW_OP_ge:
        *left = (int64_t)*left >= (int64_t)right;
        return true;
    default:
        return atom == DW_OP_drop;
    }
}

/* What compilers, linkers and libc's assembly use. None of it can loop. */
static bool operate(struct machine *machine, const struct operation *operation)
{
    uint64_t *top = machine->depth ? &machine->values[machine->depth - 1] : NULL;

    switch (operation->atom) {
    case DW_OP_call_frame_cfa:
        return push(machine, machine->frame_address);
    case DW_OP_lit0 ... DW_OP_lit31:
        return push(machine, operation->atom - DW_OP_lit0);
    case DW_OP_const1u ... DW_OP_consts:
        return push(machine, operation->first);
    case DW_OP_breg0 ... DW_OP_breg31:
        return push_register(machine, operation->atom - DW_OP_breg0, operation->first);
    case DW_OP_bregx:
        return push_register(machine, operation->first, operation->second);
    case DW_OP_regx:
        return push_register(machine, operation->first, 0);
    case DW_OP_deref:
        return top && machine->stack->read(machine->stack, *top, top, sizeof(*top));
    case DW_OP_plus_uconst:
        return top && combine(DW_OP_plus, top, operation->first);
    default:
        return machine->depth-- >= 2 && combine(operation->atom, top - 1, *top);
    }
}

static bool evaluate(struct machine *machine, const struct rules *rules, const struct rule *rule,
                     uint64_t *value)
{
    machine->depth = 0;
    for (size_t i = 0; i < rule->count; i++)
        if (!operate(machine, &rules->operations[rule->start + i]))
            return false;
    if (!machine->depth)
        return false;
    *value = machine->values[machine->depth - 1];
    return rule->is_value || machine->stack->read(machine->stack, *value, value, sizeof(*value));
}

enum step rules_step(const struct rules *rules, const struct memory *stack,
                     struct registers *registers)
{
    const struct registers callee = *registers;
    struct machine machine = {.registers = &callee, .stack = stack};

    if (rules->is_outermost)
        return STEP_WAS_LAST;
    if (!evaluate(&machine, rules, &rules->rules[0], &machine.frame_address))
        return STEP_FAILED;
    registers->known = (callee.known & rules->unchanged) | 1ull << REGISTER_SP;
    registers->values[REGISTER_SP] = machine.frame_address;
    for (const struct rule *rule = rules->rules + 1; rule < rules->rules + rules->count; rule++)
        if (evaluate(&machine, rules, rule, &registers->values[rule->number]))
            registers->known |= 1ull << rule->number;
        else
            registers->known &= ~(1ull << rule->number);
    /* A signal's frame has the program counter itself, and leaves the link register to a leaf. */
    int way_back = REGISTER_RETURN;

    if (registers->known >> REGISTER_PC & 1)
        way_back = REGISTER_PC;
    if (!(registers->known >> way_back & registers->known >> REGISTER_SP & 1))
        return STEP_FAILED;
    uint64_t pc = CODE_ADDRESS(registers->values[way_back]);

    registers->known &= ~(1ull << way_back); /* a link register is spent */
    registers->known |= 1ull << REGISTER_PC;
    registers->values[REGISTER_PC] = pc;
    return STEP_TAKEN;
}
