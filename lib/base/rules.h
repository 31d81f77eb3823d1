/* DFTracer's rules for which calls to sum, such as `name LIKE 'read*' AND dur < 100`. */
#pragma once

#include "failure.h"

#define RULE_LENGTH_MAX 1024
#define RULES_MAX 64

enum rule_field { RULE_CAT, RULE_NAME, RULE_APP, RULE_RANK, RULE_TS, RULE_DUR, RULE_FIELDS };

struct rule;

/* The fields before RULE_RANK are text. A number that is not known is NAN. */
struct rule_subject {
    const char *text[RULE_RANK];
    double number[RULE_FIELDS];
};

/*
 * Makes `*rule`, which may be NULL, hold also where `text` does. What cannot be evaluated is added
 * as undecided, and `failure` says why: -ENOTSUP if it means something to DFTracer, else -EINVAL.
 */
int rule_add(struct rule **rule, const char *text, struct failure *failure);
void rule_free(struct rule **rule);

/* A NULL rule never holds. These two differ where the answer depends on something undecided. */
bool rule_holds(const struct rule *rule, const struct rule_subject *subject);
bool rule_may_hold(const struct rule *rule, const struct rule_subject *subject);
bool rule_reads(const struct rule *rule, enum rule_field field);
/* The first name that the rule compares a call's with and that passes the test, or NULL. */
const char *rule_find_name(const struct rule *rule, bool (*test)(const char *name));
/* The least whole number above `value` at which the rule may change its mind about the field. */
double rule_next_step(const struct rule *rule, enum rule_field field, double value);
