#include "app_name.h"

#include "bpf/sizes.h"

#define ANCESTORS_MAX 16

static const struct interpreter {
    const char *name;          /* a version may follow */
    const char *inline_code;   /* options after which there is no script */
    const char *with_argument; /* options that take the next word */
    bool is_shell;
} interpreters[] = {
    {"python", "c", "WX", false}, {"pypy", "c", "WX", false},     {"perl", "eE", "I", false},
    {"ruby", "e", "Ir", false},   {"julia", "eE", "tpJL", false}, {"node", "ep", "r", false},
    {"lua", "e", "l", false},     {"tclsh", "", "", false},       {"sh", "cs", "o", true},
    {"bash", "cs", "oO", true},   {"dash", "cs", "o", true},      {"zsh", "cs", "o", true},
    {"ksh", "cs", "o", true},     {"csh", "cs", "", true},        {"tcsh", "cs", "", true},
};

static struct {
    uint32_t serial, parent;
    struct app_name name;
} lineage[PROCESS_SLOTS];
static pthread_mutex_t lineage_mutex = PTHREAD_MUTEX_INITIALIZER;

static const char *base_name(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? slash + 1 : path;
}

static const struct interpreter *interpreter_named(const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(interpreters); i++) {
        if (!starts_with(name, interpreters[i].name))
            continue;
        const char *rest = name + strlen(interpreters[i].name);

        rest += strspn(rest, "0123456789.");
        if (!*rest || equals(rest, "t")) /* free-threaded Python */
            return &interpreters[i];
    }
    return NULL;
}

/* Fit for a file name that people will type and glob. */
static void set_text(struct app_name *name, const char *text)
{
    snprintf(name->text, sizeof(name->text), "%s", *text ? text : "unknown");
    for (char *letter = name->text; *letter; letter++)
        if (!strchr("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._+-", *letter))
            *letter = '_';
}

/* The script or module among an interpreter's arguments, or NULL. */
static const char *find_script(const struct interpreter *interpreter, const char *word,
                               const char *end)
{
    for (bool skip = false; word < end; word += strlen(word) + 1) {
        size_t length = strlen(word);

        if (skip)
            skip = false;
        else if (word[0] != '-')
            return word;
        else if (length == 1 ||
                 (word[1] != '-' && strchr(interpreter->inline_code, word[length - 1]) &&
                  !strchr(interpreter->with_argument, word[1])))
            return NULL;
        else if (starts_with(word, "-m") && length > 2 && !interpreter->is_shell)
            return word + 2;
        else
            skip = word[1] != '-' && strchr(interpreter->with_argument, word[length - 1]) &&
                   (length == 2 || interpreter->is_shell);
    }
    return NULL;
}

struct app_name app_name_of(const char *executable, const char *comm, const char *arguments,
                            size_t size)
{
    AUTO_FREE char *words = must(calloc(1, size + 1));
    const char *first = base_name(memcpy(words, arguments, size));
    /* The name it was run by, as for busybox; but argv[0] may be anything, so comm must agree. */
    const char *program = (*comm && starts_with(first, comm)) || !*executable ? first : executable;
    const struct interpreter *interpreter =
        interpreter_named(program) ?: interpreter_named(executable);
    struct app_name name = {};

    if (interpreter) {
        const char *script = find_script(interpreter, words + strlen(words) + 1, words + size);

        name.is_shell = interpreter->is_shell;
        name.is_worker =
            !name.is_shell && ((!script && memmem(words, size, "multiprocessing", 15)) ||
                               (script && strstr(script, ".loky.")));
        if (script && *base_name(script))
            program = base_name(script);
    }
    set_text(&name, *program ? program : comm);
    return name;
}

void app_name_note(uint32_t serial, uint32_t parent, const struct app_name *name)
{
    LOCKED(&lineage_mutex);
    __typeof__(&lineage[0]) entry = &lineage[PROCESS_SLOT(serial)];

    if (name || entry->serial != serial)
        entry->name = name ? *name : (struct app_name){};
    entry->serial = serial;
    entry->parent = parent;
}

struct app_name app_name_recall(uint32_t serial, const char *fallback)
{
    LOCKED(&lineage_mutex);
    struct app_name name = {};

    for (int i = 0; i < ANCESTORS_MAX && serial && lineage[PROCESS_SLOT(serial)].serial == serial;
         i++) {
        const struct app_name *noted = &lineage[PROCESS_SLOT(serial)].name;

        if (noted->text[0] && !noted->is_worker)
            return *noted;
        serial = lineage[PROCESS_SLOT(serial)].parent;
    }
    set_text(&name, fallback);
    return name;
}
