#include "blocks.h"

#include "thread_sanitizer.h"

#include <errno.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>

#define SPARE_BLOCKS 256
#define SPARE_SEARCH 8
#define FIRST_BLOCKS 32

/* These take no syscall, which a seccomp filter might forbid. */
static _Alignas(64) char first_blocks[FIRST_BLOCKS][DFT_BLOCK_SIZE];
static _Atomic uint32_t first_blocks_taken;

static __thread char thread_mark;
static void *_Atomic spare_blocks[SPARE_BLOCKS];

/* Threads keep to different cache lines, as far as a hash can see to it. */
static void *_Atomic *own_spares(void)
{
    uint64_t hash = (uintptr_t)&thread_mark * 0x9e3779b97f4a7c15;

    return spare_blocks + (hash >> 40) % (SPARE_BLOCKS / SPARE_SEARCH) * SPARE_SEARCH;
}

void *dft_block_take(void)
{
    void *_Atomic *spares = own_spares();
    void *block;

    for (int i = 0; i < SPARE_SEARCH; i++)
        if (spares[i] && (block = atomic_exchange(&spares[i], NULL)))
            return block;

    for (uint32_t taken = first_blocks_taken; ~taken;) {
        uint32_t lowest = ~taken & (taken + 1);

        if (!((taken = atomic_fetch_or(&first_blocks_taken, lowest)) & lowest))
            return first_blocks[__builtin_ctz(lowest)];
    }

    int saved_errno = errno;
    block = mmap(NULL, DFT_BLOCK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    errno = saved_errno;
    if (block == MAP_FAILED)
        return NULL;
    dft_share_among_threads(block, DFT_BLOCK_SIZE);
    return block;
}

__attribute__((constructor)) static void share_first_blocks(void)
{
    dft_share_among_threads(first_blocks, sizeof(first_blocks));
}

static void release(void *block)
{
    size_t index = ((uintptr_t)block - (uintptr_t)first_blocks) / DFT_BLOCK_SIZE;
    int saved_errno = errno;

    if (index < FIRST_BLOCKS)
        atomic_fetch_and(&first_blocks_taken, ~(1u << index));
    else
        munmap(block, DFT_BLOCK_SIZE);
    errno = saved_errno;
}

void dft_block_return(void *block)
{
    void *_Atomic *spares = own_spares();

    for (int i = 0; i < SPARE_SEARCH; i++) {
        void *empty = NULL;

        if (!spares[i] && atomic_compare_exchange_strong(&spares[i], &empty, block))
            return;
    }
    release(block);
}

/* A plugin that holds a copy of the library may be loaded and unloaded again and again. */
__attribute__((destructor)) static void release_spare_blocks(void)
{
    for (int i = 0; i < SPARE_BLOCKS; i++) {
        void *block = spare_blocks[i] ? atomic_exchange(&spare_blocks[i], NULL) : NULL;

        if (block)
            release(block);
    }
}
