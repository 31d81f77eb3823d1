#include "demangle.h"

#include "lib/base/basics.h"

#include <ctype.h>
#include <dlfcn.h>

#define LONG_NAME 80
#define MANGLED_MAX 8192
#define ANONYMOUS "(anonymous namespace)"

static char *(*cxa_demangle)(const char *name, char *buffer, size_t *size, int *status);

/* Not linked, so that root's daemon never loads it. */
void demangle_prepare(void)
{
    void *library = dlopen("libstdc++.so.6", RTLD_LAZY);

    cxa_demangle = library ? dlsym(library, "__cxa_demangle") : NULL;
}

/* How much of `text` is an operator's name, whose brackets pair with nothing. */
static size_t operator_at(const char *name, const char *text)
{
    static const char *const signs[] = {"()", "<=>", "<<=", ">>=", "->*", "<<", ">>",
                                        "<=", ">=",  "->",  "<",   ">",   " "};
    const size_t word = strlen("operator");

    if (!starts_with(text, "operator") || (text > name && (isalnum(text[-1]) || text[-1] == '_')))
        return 0;
    for (size_t i = 0; i < ARRAY_SIZE(signs); i++)
        if (starts_with(text + word, signs[i]))
            return word + strlen(signs[i]);
    return word;
}

/* Past the bracket that closes the one at `text`. */
static const char *past_brackets(const char *name, const char *text)
{
    bool is_angle = *text == '<';
    int angles = 0, others = 0;

    do {
        size_t length = operator_at(name, text);

        if (length) {
            text += length;
            continue;
        }
        others += (*text == '(' || *text == '{') - (*text == ')' || *text == '}');
        if (is_angle && !others) /* within parentheses it may be a comparison */
            angles += (*text == '<') - (*text == '>');
        text++;
    } while (*text && (angles > 0 || others > 0));
    return text;
}

static const char *past_qualifiers(const char *text)
{
    static const char *const words[] = {" const", " volatile", " &&", " &"};

    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        if (starts_with(text, words[i]))
            text += strlen(words[i]);
    return text;
}

/* No part grows by more than "<>" does. */
static char *shorten(const char *name, bool keeps_templates)
{
    char *result = must(malloc(3 * strlen(name) + sizeof("<...>"))), *out = result;
    bool in_operator = false;

    for (const char *text = name, *end; *text; text = end) {
        size_t length = starts_with(text, ANONYMOUS) ? strlen(ANONYMOUS) : operator_at(name, text);

        in_operator |= length && *text == 'o';
        end = length ? text + length : strchr("(<{", *text) ? past_brackets(name, text) : text + 1;
        if (!length && *text == '(')
            end = past_qualifiers(end);
        else if (*text == '<' && !keeps_templates)
            out = stpcpy(out, "<...>");
        else if (*text == '{' && starts_with(text, "{lambda") && memrchr(text, '#', end - text))
            out += sprintf(out, "{lambda#%u}",
                           (unsigned)strtoul((char *)memrchr(text, '#', end - text) + 1, NULL, 10));
        else if (*text == ' ' && !in_operator) /* all so far was the result's type */
            out = result;
        else
            out = mempcpy(out, text, end - text);
    }
    *out = '\0';
    return result;
}

static char *from_cpp(const char *symbol)
{
    int status;
    AUTO_FREE char *full = cxa_demangle && starts_with(symbol, "_Z") && strlen(symbol) < MANGLED_MAX
                               ? cxa_demangle(symbol, NULL, NULL, &status)
                               : NULL;

    if (!full)
        return NULL;
    /* As "non-virtual thunk to ", which is no result's type but goes the same way. */
    char *name = shorten(full, true);

    if (strlen(name) <= LONG_NAME)
        return name;
    free(name);
    return shorten(full, false);
}

/* A module's procedure, as GNU, Intel and LLVM spell it. */
static char *from_fortran(const char *symbol)
{
    const char *mark;

    if (starts_with(symbol, "__") && (mark = strstr(symbol + 2, "_MOD_")))
        return format_string("%.*s::%s", (int)(mark - symbol - 2), symbol + 2, mark + 5);
    if (islower(*symbol) && ends_with(symbol, "_") && (mark = strstr(symbol, "_mp_")) && mark[4])
        return format_string("%.*s::%.*s", (int)(mark - symbol), symbol, (int)strlen(mark + 4) - 1,
                             mark + 4);
    if (starts_with(symbol, "_QM") && (mark = strchr(symbol, 'P')))
        return format_string("%.*s::%s", (int)(mark - symbol - 3), symbol + 3, mark + 1);
    return NULL;
}

static size_t length_without_suffixes(const char *symbol)
{
    static const char *const suffixes[] = {"@",          ".cold",     ".part.", ".isra.",
                                           ".constprop", ".lto_priv", ".llvm.", ".localalias"};
    size_t length = strlen(symbol);

    for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
        const char *suffix = memmem(symbol, length, suffixes[i], strlen(suffixes[i]));

        if (suffix && suffix > symbol)
            length = suffix - symbol;
    }
    return length;
}

char *demangle(const char *symbol)
{
    AUTO_FREE char *bare = must(strndup(symbol, length_without_suffixes(symbol)));

    return from_cpp(bare) ?: from_fortran(bare) ?: copy_string(bare);
}
