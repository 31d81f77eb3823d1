/* A filter for test_units.py: NUL-terminated rules in; out, "error" or whether it holds for each
 * call: 0, 1, or ? where that is undecided. */
#include "lib/base/rules.h"

int main(void)
{
    static const char *const names[] = {"read", "pread", "open"};
    AUTO_FREE char *line = NULL;
    size_t capacity = 0;

    while (getdelim(&line, &capacity, '\0', stdin) > 0) {
        CLEANUP(rule_free) struct rule *rule = NULL;
        struct failure failure;

        if (rule_add(&rule, line, &failure) == -EINVAL) {
            puts("error");
            continue;
        }
        for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
            struct rule_subject call = {.text = {"POSIX", names[i], "app"},
                                        .number = {[RULE_RANK] = 2}};
            double *dur = &call.number[RULE_DUR], step = 0;
            char holds = 0;

            /* Asks only where the rule says that it may change, so that is checked too. */
            for (int whole = 0; whole < 10; *dur = ++whole) {
                if (*dur >= step) {
                    holds = rule_holds(rule, &call) ? '1' : rule_may_hold(rule, &call) ? '?' : '0';
                    step = rule_next_step(rule, RULE_DUR, *dur);
                }
                putchar(holds);
            }
        }
        putchar('\n');
    }
    return 0;
}
