#include "rules.h"

#include <ctype.h>
#include <fnmatch.h>
#include <math.h>

#define DEPTH_MAX 32
#define SPACE " \t\r\n"
#define TAG RULE_FIELDS

/* A comparison is the set of outcomes that it accepts. */
enum test { LESS = 1, EQUAL = 2, GREATER = 4, LIKE = 8, NOT, AND, OR, UNDECIDED };

struct rule {
    enum test test;
    struct rule *left, *right;
    enum rule_field field;
    char *text, *tag;
    double number;
};

struct parser {
    const char *at;
    const char *expected;  /* set at the first mistake */
    const char *undecided; /* why a comparison is */
    const char *tag;       /* the key in the comparison being read */
    size_t tag_length;
    int depth, brackets;
};

static const char *const field_names[RULE_FIELDS] = {"cat", "name", "app", "rank", "ts", "dur"};

static const struct {
    const char *sign;
    enum test test;
} comparisons[] = {
    {"==", EQUAL}, {"!=", LESS | GREATER}, {"<=", LESS | EQUAL}, {">=", GREATER | EQUAL},
    {"<", LESS},   {">", GREATER},         {"=", EQUAL},         {"LIKE", LIKE},
};

void rule_free(struct rule **rule)
{
    if (!*rule)
        return;
    rule_free(&(*rule)->left);
    rule_free(&(*rule)->right);
    free((*rule)->text);
    free((*rule)->tag);
    free(*rule);
    *rule = NULL;
}

static struct rule *join(enum test test, struct rule *left, struct rule *right)
{
    struct rule *rule = NEW(struct rule);

    *rule = (struct rule){.test = test, .left = left, .right = right};
    return rule;
}

static bool take(struct parser *parser, const char *word)
{
    size_t length = strlen(word);

    parser->at += strspn(parser->at, SPACE);
    if (parser->expected || strncasecmp(parser->at, word, length) ||
        (isalpha((unsigned char)*word) && isalnum((unsigned char)parser->at[length])))
        return false;
    parser->at += length;
    return true;
}

static struct rule *refuse(struct parser *parser, const char *expected)
{
    parser->expected = parser->expected ?: expected;
    return NULL;
}

static struct rule *leave_undecided(struct parser *parser, struct rule *rule, const char *why)
{
    rule_free(&rule);
    parser->undecided = parser->undecided ?: why;
    return join(UNDECIDED, NULL, NULL);
}

static bool is_joint(const char *text)
{
    size_t length = strcspn(text, SPACE "(");

    return (length == 3 && !strncasecmp(text, "AND", 3)) ||
           (length == 2 && !strncasecmp(text, "OR", 2));
}

/* As in DFTracer, a value without quotes may have spaces in it. */
static size_t bare_length(const char *text, const char *stops)
{
    size_t length = 0;

    for (size_t at = 0; text[at] && !strchr(stops, text[at]); at++) {
        if (!strchr(SPACE, text[at]))
            length = at + 1;
        else if (is_joint(text + at + 1))
            break;
    }
    return length;
}

/* `stops` end a value that has no quotes. */
static struct rule *parse_value(struct parser *parser, enum rule_field field, enum test test,
                                const char *stops)
{
    const char *quote = take(parser, "'") ? "'" : take(parser, "\"") ? "\"" : NULL;
    size_t length = quote ? strcspn(parser->at, quote) : bare_length(parser->at, stops);
    struct rule *rule = join(test, NULL, NULL);
    bool numeric = field >= RULE_RANK && field != TAG;
    char *end;

    rule->field = field;
    rule->text = must(strndup(parser->at, length));
    rule->number = strtod(rule->text, &end);
    for (char *wild = rule->text; test == LIKE && (wild = strchr(wild, '%'));)
        *wild = '*';
    if (numeric && (end == rule->text || !isfinite(rule->number) || strpbrk(end, SPACE)))
        refuse(parser, "a number");
    else if (quote ? !parser->at[length] : !length)
        refuse(parser, quote ? "a closing quote" : "a value");
    else
        parser->at += length + (quote != NULL);
    if (field == TAG) {
        rule->tag = must(strndup(parser->tag, parser->tag_length));
        rule->number = end == rule->text || *end ? NAN : rule->number;
    }
    /* DFTracer drops the rest, so that 1ms is one microsecond. */
    return numeric && *end ? leave_undecided(parser, rule, "a number in it has a suffix") : rule;
}

static struct rule *parse_set(struct parser *parser, enum rule_field field)
{
    const char *stops = take(parser, "{") ? ",}" : take(parser, "(") ? ",)" : NULL;
    struct rule *rule = NULL;

    if (!stops)
        return refuse(parser, "a set, such as {open, close}");
    for (bool separated = true; !parser->expected && !take(parser, stops + 1);) {
        if (take(parser, ",")) {
            separated = true;
        } else if (separated && *parser->at) {
            rule = join(OR, parse_value(parser, field, EQUAL, stops), rule);
            separated = false;
        } else {
            refuse(parser, "a comma or the end of the set");
        }
    }
    return rule;
}

static struct rule *parse_comparison(struct parser *parser)
{
    enum rule_field field = 0;

    while (field < RULE_FIELDS && !take(parser, field_names[field]))
        field++;
    if (field == TAG) {
        if (!take(parser, "tags") || *parser->at != '.')
            return refuse(parser, "cat, name, app, rank, ts, dur or tags.NAME");
        parser->tag = ++parser->at;
        while (*parser->at && !strchr("=!<>", *parser->at) && strncasecmp(parser->at, " IN ", 4) &&
               strncasecmp(parser->at, " LIKE ", 6))
            parser->at++;
        parser->tag_length = parser->at - parser->tag;
        while (parser->tag_length && strchr(SPACE, parser->tag[parser->tag_length - 1]))
            parser->tag_length--;
    }
    if (take(parser, "IN"))
        return parse_set(parser, field);
    for (size_t i = 0; i < ARRAY_SIZE(comparisons); i++)
        if ((comparisons[i].test != LIKE || field < RULE_RANK || field == TAG) &&
            take(parser, comparisons[i].sign))
            return parse_value(parser, field, comparisons[i].test, parser->brackets ? ")" : "");
    return refuse(parser, "a comparison");
}

/* As in DFTracer, OR binds tighter than AND, and a leading NOT takes all that follows it. */
static struct rule *parse(struct parser *parser, enum test joint)
{
    struct rule *rule;

    if (++parser->depth > DEPTH_MAX)
        return refuse(parser, "less nesting");
    if (take(parser, "NOT")) {
        rule = join(NOT, parse(parser, joint), NULL);
    } else if (joint == AND) {
        rule = parse(parser, OR);
    } else if (take(parser, "(")) {
        parser->brackets++;
        rule = parse(parser, AND);
        parser->brackets--;
        if (!take(parser, ")"))
            refuse(parser, "a closing bracket");
    } else {
        rule = parse_comparison(parser);
    }
    parser->depth--;
    return take(parser, joint == AND ? "AND" : "OR") ? join(joint, rule, parse(parser, joint))
                                                     : rule;
}

int rule_add(struct rule **rule, const char *text, struct failure *failure)
{
    struct parser parser = {.at = text};
    struct rule *added = NULL;

    if (strlen(text) > RULE_LENGTH_MAX) {
        added = leave_undecided(&parser, NULL, "it is too long");
    } else {
        added = parse(&parser, AND);
        if (*parser.at)
            refuse(&parser, "AND, OR or the end");
    }
    *rule = join(OR, parser.expected ? leave_undecided(&parser, added, NULL) : added, *rule);
    if (parser.expected)
        return fail(failure, EINVAL, "the rule \"%.200s\" needs %s at character %td", text,
                    parser.expected, parser.at - text + 1);
    if (parser.tag && !parser.undecided)
        parser.undecided = "calls have no tags here";
    return parser.undecided ? fail(failure, ENOTSUP, "the rule \"%.200s\" cannot be evaluated: %s",
                                   text, parser.undecided)
                            : 0;
}

static bool compares(const struct rule *rule, const struct rule_subject *subject)
{
    struct rule_tag value = rule->field == TAG ? subject->find_tag(subject->tags, rule->tag)
                            : rule->field >= RULE_RANK
                                ? (struct rule_tag){NULL, subject->number[rule->field]}
                                : (struct rule_tag){subject->text[rule->field], NAN};
    const char *text = value.text;

    if (!text) {
        double number = value.number;

        return rule->test &
               ((number < rule->number ? LESS : 0) | (number == rule->number ? EQUAL : 0) |
                (number > rule->number ? GREATER : 0));
    }
    if (rule->test == LIKE)
        return fnmatch(rule->text, text, FNM_CASEFOLD) == 0;
    int order = strcasecmp(text, rule->text);

    return rule->test & (order < 0 ? LESS : order ? GREATER : EQUAL);
}

static bool evaluate(const struct rule *rule, const struct rule_subject *subject, bool undecided)
{
    if (!rule)
        return false;
    switch (rule->test) {
    case UNDECIDED:
        return undecided;
    case NOT:
        return !evaluate(rule->left, subject, !undecided);
    case AND:
        return evaluate(rule->left, subject, undecided) &&
               evaluate(rule->right, subject, undecided);
    case OR:
        return evaluate(rule->left, subject, undecided) ||
               evaluate(rule->right, subject, undecided);
    default:
        return rule->field == TAG && !subject->find_tag ? undecided : compares(rule, subject);
    }
}

bool rule_holds(const struct rule *rule, const struct rule_subject *subject)
{
    return evaluate(rule, subject, false);
}

bool rule_may_hold(const struct rule *rule, const struct rule_subject *subject)
{
    return evaluate(rule, subject, true);
}

bool rule_has_doubt(const struct rule *rule)
{
    return rule &&
           (rule->test == UNDECIDED || rule_has_doubt(rule->left) || rule_has_doubt(rule->right));
}

bool rule_reads(const struct rule *rule, enum rule_field field)
{
    return rule && (rule->text ? rule->field == field
                               : rule_reads(rule->left, field) || rule_reads(rule->right, field));
}

const char *rule_find_name(const struct rule *rule, bool (*test)(const char *name))
{
    if (!rule)
        return NULL;
    if (!rule->text)
        return rule_find_name(rule->left, test) ?: rule_find_name(rule->right, test);
    return rule->field == RULE_NAME && rule->test != LIKE && test(rule->text) ? rule->text : NULL;
}

double rule_next_step(const struct rule *rule, enum rule_field field, double value)
{
    if (!rule || (rule->text && (rule->field != field || rule->number < value)))
        return INFINITY;
    if (rule->text)
        return rule->number > value ? ceil(rule->number) : value + 1;
    return fmin(rule_next_step(rule->left, field, value),
                rule_next_step(rule->right, field, value));
}
