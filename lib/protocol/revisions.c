#include "revisions.h"

#include "client.h"
#include "switches.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#define ASK_TIMEOUT_MS 5000
#define LAST_SILENT_REVISION 2

/* clang-format off */
#define REQUEST(revision, name) {revision, "the command " name, .op = name}
#define SETTING(revision, flag, key, name) {revision, flag, .field = key, .variable = name}
#define LAYER(revision, name) {revision, "the " name " layer", .layer = name}

/* All that came after the first revision. A test holds this to the tables of options and layers. */
static const struct addition {
    int revision;
    const char *name, *op, *field, *variable, *layer;
} additions[] = {
    REQUEST(2, "stacks"),
    REQUEST(2, "dump"),
    SETTING(2, "the command why", "sum_floods", NULL),
    SETTING(2, "--sum-regions", "sum_regions", "DFTRACER_SUM_REGIONS"),
    SETTING(2, "--summary", "summary", NULL),
    SETTING(2, "--mounts", "mounts", NULL),
    SETTING(2, "--skip-mounts", "skip_mounts", NULL),
    SETTING(2, "--min-wait", "min_wait", "DFTRACER_MIN_WAIT"),
    SETTING(2, "--sample-rate", "sample_rate", "DFTRACER_SAMPLE_RATE"),
    SETTING(2, "--keep-last", "keep_last", "DFTRACER_KEEP_LAST"),
    SETTING(2, "--keep-memory", "keep_memory", "DFTRACER_KEEP_MEMORY"),
    SETTING(2, "--dump-on", "dump_on", "DFTRACER_DUMP_ON"),
    SETTING(2, "--dump-pause", "dump_pause", "DFTRACER_DUMP_PAUSE"),
    SETTING(2, "--max-dumps", "max_dumps", "DFTRACER_MAX_DUMPS"),
    LAYER(2, "waits"),
    LAYER(2, "stacks"),
    LAYER(2, "markers"),
    LAYER(2, "mapped"),
    LAYER(2, "mpi"),
    LAYER(2, "hdf5"),
    {0},
};
/* clang-format on */

/* A dump that names no recording is always refused, but by the first revision as no request. */
static bool takes_dumps(void)
{
    char fields[] = "op=dump";
    struct dft_message request = {.fields = fields, .length = sizeof(fields)}, reply = {0};
    int fd = dft_connect_service();

    if (dft_means_no_service(fd))
        fd = dft_connect_private();
    if (fd < 0)
        return true;
    bool takes = dft_exchange(fd, &request, &reply, ASK_TIMEOUT_MS) != 0 ||
                 strcmp(dft_message_get(&reply, "code") ?: "", "protocol") != 0;

    dft_message_free(&reply);
    dft_disconnect(fd);
    return takes;
}

int dft_revision_of(const struct dft_message *reply)
{
    const char *given = dft_message_get(reply, "revision");

    if (given)
        return (int)strtol(given, NULL, 10);
    return takes_dumps() ? LAST_SILENT_REVISION : DFT_FIRST_REVISION;
}

static const char *variable_in(const struct dft_message *request, const char *name)
{
    size_t length = strlen(name);

    dft_message_foreach (entry, request, "env")
        if (strncmp(entry, name, length) == 0 && entry[length] == '=')
            return entry + length + 1;
    return "";
}

/* An older daemon does what a setting that is empty or off asks for. */
static bool is_set(const char *value)
{
    bool on;

    return value[strspn(value, DFT_SPACE)] && (dft_parse_switch(value, &on) != 0 || on);
}

static bool has_word(const char *list, const char *word)
{
    for (size_t length; *list; list += length + !!list[length]) {
        length = strcspn(list, ",: ");
        if (length == strlen(word) && strncasecmp(list, word, length) == 0)
            return true;
    }
    return false;
}

static bool asks_for_layer(const struct dft_message *request, const char *layer)
{
    char library[32];

    snprintf(library, sizeof(library), "libdftracer_%s.so", layer);
    if (strstr(dft_message_get(request, "ld_preload") ?: "", library))
        return true;
    if (!dft_message_get(request, "layers"))
        return has_word(variable_in(request, "DFTRACER_LAYERS"), layer);
    dft_message_foreach (list, request, "layers")
        if (has_word(list, layer))
            return true;
    return false;
}

/* How the request names the addition, or NULL. */
static const char *asked_as(const struct dft_message *request, const struct addition *addition)
{
    if (addition->op)
        return strcmp(dft_message_get(request, "op") ?: "", addition->op) ? NULL : addition->name;
    if (addition->layer)
        return asks_for_layer(request, addition->layer) ? addition->name : NULL;
    const char *flag = dft_message_get(request, addition->field);

    if (flag)
        return is_set(flag) ? addition->name : NULL;
    return addition->variable && is_set(variable_in(request, addition->variable))
               ? addition->variable
               : NULL;
}

bool dft_lacks(int revision, const struct dft_message *request, char names[DFT_LACKS_SIZE])
{
    *names = '\0';
    for (const struct addition *addition = additions; addition->name; addition++) {
        const char *name = request ? asked_as(request, addition) : addition->name;
        size_t length = strlen(names);

        if (name && addition->revision > revision)
            snprintf(names + length, DFT_LACKS_SIZE - length, "%s%s", length ? ", " : "", name);
    }
    return *names;
}
