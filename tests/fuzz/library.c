/* A seed for stacks.c: small, with an inlined call, a realigned frame and a linkage table. */
int elsewhere(char *buffer);
int run(int size);

static inline __attribute__((always_inline)) int inlined(char *buffer)
{
    return elsewhere(buffer) + elsewhere(buffer + 1);
}

__attribute__((noinline)) static int aligned(int size)
{
    _Alignas(64) char fixed[64];
    char varying[size];

    return inlined(fixed) + elsewhere(varying);
}

int run(int size)
{
    return aligned(size) + aligned(size + 1);
}
