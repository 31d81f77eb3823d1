/* DFTracer's rules for which events to sum, such as `name LIKE 'read*' AND dur < 100`. */
#pragma once

#include "failure.h"

#define RULE_LENGTH_MAX 1024
#define RULES_MAX 64

enum rule_field { RULE_CAT, RULE_NAME, RULE_APP, RULE_RANK, RULE_TS, RULE_DUR, RULE_FIELDS };

struct rule;

/* A text, or else a number, which is NAN if there is no such tag. */
struct rule_tag {
    const char *text;
    double number;
};

/* The fields before RULE_RANK are text. A number that is not known is NAN. */
struct rule_subject {
    const char *text[RULE_RANK];
    double number[RULE_FIELDS];
    struct rule_tag (*find_tag)(const void *tags, const char *key); /* NULL leaves tags undecided */
    const void *tags;
};

/*
 * Makes `*rule`, which may be NULL, hold also where `text` does. What cannot be evaluated is added
 * as undecided, and `failure` says why: -ENOTSUP if it means something to DFTracer, else -EINVAL.
 * A comparison of a tag gives -ENOTSUP too, since it is undecided for a call.
 */
int rule_add(struct rule **rule, const char *text, struct failure *failure);
void rule_free(struct rule **rule);

/* A NULL rule never holds. These two differ where the answer depends on something undecided. */
bool rule_holds(const struct rule *rule, const struct rule_subject *subject);
bool rule_may_hold(const struct rule *rule, const struct rule_subject *subject);
/* Whether some part is undecided even for a subject with tags. */
bool rule_has_doubt(const struct rule *rule);
bool rule_reads(const struct rule *rule, enum rule_field field);
/* The first name that the rule compares a call's with and that passes the test, or NULL. */
const char *rule_find_name(const struct rule *rule, bool (*test)(const char *name));
/* The least whole number above `value` at which the rule may change its mind about the field. */
double rule_next_step(const struct rule *rule, enum rule_field field, double value);
