/* Each option's value: the request's flags, over its environment, over the YAML file. */
#pragma once

#include "lib/options/rows.h"

enum source { NOT_GIVEN, FROM_OLD_YAML, FROM_YAML, FROM_ENVIRONMENT, FROM_FLAG };

struct choices {
    const struct dft_message *request;
    struct dft_message *settings; /* for warnings */
    struct {
        enum source source;
        struct dft_message items; /* each an `item`; a switch's is 1 or 0 */
    } of[OPTION_COUNT];
};

int choices_gather(struct choices *choices, struct failure *failure);
void choices_free(struct choices *choices);

/* Forgives a mistake by ignoring the value; see mistakes.h. */
int choices_ignore(int result, const struct choices *choices, const struct failure *failure);

typedef int setting_adder(const char *typed, struct dft_message *settings, struct failure *failure);

/* Adds an option's value to the settings; or, if a mistake in it is forgiven, its fallback. */
int choices_add(const struct choices *choices, enum option_id id, setting_adder *add,
                struct failure *failure);

/* NULL if it was not given, and has no fallback. */
static inline const char *chosen(const struct choices *choices, enum option_id id)
{
    return dft_message_get(&choices->of[id].items, "item") ?: option_rows[id].fallback;
}

static inline bool is_on(const struct choices *choices, enum option_id id)
{
    return equals(chosen(choices, id), "1");
}
