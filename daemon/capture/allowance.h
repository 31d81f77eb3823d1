/* Memory that is counted against a tenant. Any thread may take and give back. */
#pragma once

#include "lib/base/basics.h"

struct allowance {
    uint64_t used, limit;
};

static inline bool allowance_is_spent(const struct allowance *allowance)
{
    return LOAD(allowance->used) >= allowance->limit;
}

static inline void *allowance_take(struct allowance *allowance, size_t size)
{
    INCREASE(allowance->used, size);
    return must(malloc(size));
}

static inline void allowance_give_back(struct allowance *allowance, void *memory, size_t size)
{
    INCREASE(allowance->used, -size);
    free(memory);
}
