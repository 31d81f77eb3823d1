/* A job's memory, whose every byte is untrusted. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct memory {
    /* All of it or nothing. It fails once the process has exited or run another program. */
    bool (*read)(const struct memory *memory, uint64_t address, void *buffer, size_t size);
};
