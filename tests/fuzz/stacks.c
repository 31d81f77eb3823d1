/* A job's stack and its library, through the unwinder. The input is the first, then the second. */
#include "daemon/unwinder/demangle.h"
#include "daemon/unwinder/merge.h"

#define STACK_WORDS 128 /* of 16 bits each, which are made into addresses */
#define STACK_START 0x7000000
#define CODE_START 0x400000
#define CODE_SIZE 0x8000

static void *library;
static size_t library_size;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

struct binary *__wrap_fetch_binary(const struct mapping *mapping __attribute__((unused)))
{
    return binary_from_bytes(library, library_size);
}

static uint64_t address_of(const uint8_t *bytes)
{
    unsigned word = bytes[0] | bytes[1] << 8;

    return word < CODE_SIZE ? CODE_START + word : STACK_START + (word - CODE_SIZE);
}

static void unwind(const struct modules *modules, const uint64_t *words, size_t first)
{
    static struct native_stack native;
    static const struct python_stack no_frames;
    struct stack_copy copy = stack_copy_of(STACK_START, (const char *)(words + first),
                                           (STACK_WORDS - first) * sizeof(*words), 0);
    struct registers registers = {.known = (1ull << REGISTERS) - 1};
    bool is_cut;

    for (size_t i = 0; i < REGISTERS; i++)
        registers.values[i] = words[(first + i) % STACK_WORDS];
    registers.values[REGISTER_PC] = words[first];
    registers.values[REGISTER_SP] = STACK_START;
    native_walk(modules, 1, registers, &copy.memory, &native);
    const char *text = merge_stacks(&native, NULL, &no_frames, &is_cut);

    if (strlen(text) > STACK_TEXT_MAX || strchr(text, '\n') || (native.is_cut && !is_cut))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct mapping mapping = {1, CODE_START, CODE_START + CODE_SIZE, .name = "lib;\n.so"};
    struct modules modules = {};
    uint64_t words[STACK_WORDS];
    char bytes[64];
    AUTO_FREE char *symbol = must(strndup((const char *)data, size));

    demangle_prepare();
    free(demangle(symbol));
    if (size <= 2 * STACK_WORDS)
        return 0;
    for (size_t i = 0; i < STACK_WORDS; i++)
        words[i] = address_of(data + 2 * i);
    library_size = size - 2 * STACK_WORDS;
    library = memcpy(must(malloc(library_size)), data + 2 * STACK_WORDS, library_size);
    modules_set(&modules, &mapping, 1);
    for (size_t first = 0; first < STACK_WORDS; first += 2)
        unwind(&modules, words, first);
    module_read(modules.all, module_symbol(modules.all, "run", NULL), bytes, sizeof(bytes));
    modules_set(&modules, NULL, 0);
    free(library);
    return 0;
}
