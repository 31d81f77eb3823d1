#include "choices.h"

#include "lib/base/values.h"
#include "lib/base/yaml_file.h"
#include "locations.h"
#include "mistakes.h"

static void add_list(struct dft_message *items, const char *list)
{
    AUTO_FREE char *copy = copy_string(list);

    for (char *rest = copy, *item; (item = strsep(&rest, ":"));)
        if (*(item = trim(item)))
            dft_message_add(items, "item", item);
}

int choices_ignore(int result, const struct choices *choices, const struct failure *failure)
{
    return forgive(result, failure, "it is ignored", choices->request, choices->settings);
}

/* An option that has code of its own in the agent is checked there. */
static int check(const struct option_row *row, const char *value, const char *origin, bool *on,
                 struct failure *failure)
{
    if (option_is_switch(row) && parse_bool(value, on))
        return fail(failure, EINVAL, "%s is \"%s\"; use 1 or 0 (true, yes, on; false, no, off)",
                    origin, value);
    return row->setting ? option_check(row, value, origin, failure) : 0;
}

/* An empty value counts as not given. */
static int choose(struct choices *choices, const struct option_row *row, enum source source,
                  const char *text, const char *origin, struct failure *failure)
{
    enum option_id id = row - option_rows;
    struct dft_message *items = &choices->of[id].items;
    AUTO_FREE char *copy = copy_string(text);
    const char *value = trim(copy);
    bool is_list =
        row->type == TAKES_FOLDERS || row->type == TAKES_LAYERS || row->type == TAKES_TRIGGERS;
    bool on = false, in_yaml = source <= FROM_YAML;

    if (row->type == TAKES_UNUSED || !value[is_list ? strspn(value, ": ") : 0] ||
        source < choices->of[id].source)
        return 0;
    if (choices->of[id].source == source && !is_list && in_yaml)
        return forgive(fail(failure, EINVAL, "%s has more than one value; keep one", origin),
                       failure, "the first is used", choices->request, choices->settings);
    int result = check(row, value, origin, &on, failure);

    /* Where tracing is off, nobody hears a warning. */
    if (result)
        return id == OPTION_ENABLE && !is_on(choices, id)
                   ? result
                   : choices_ignore(result, choices, failure);
    if (choices->of[id].source != source || !is_list)
        dft_message_free(items);
    choices->of[id].source = source;
    if (row->type == TAKES_NEGATED_SWITCH && source == FROM_ENVIRONMENT)
        on = !on;
    if (row->type == TAKES_FOLDERS && source == FROM_FLAG && access(text, F_OK) == 0)
        dft_message_add(items, "item", text); /* colons, spaces and all */
    else if (is_list)
        add_list(items, value);
    else
        dft_message_add(items, "item", !option_is_switch(row) ? value : on ? "1" : "0");
    return 0;
}

static int choose_from_yaml(void *context, const char *key, const char *value, const char *place,
                            struct failure *failure)
{
    struct choices *choices = context;
    AUTO_FREE char *origin = format_string("%s: %s", place, key);
    AUTO_FREE char *modern =
        starts_with(key, "profiler.") ? format_string("tracer%s", strchr(key, '.')) : NULL;

    if (strchr(value, '$'))
        dft_message_addf(choices->settings, "warning",
                         "%s has a $, but variables are not expanded there", origin);
    FOR_EACH_OPTION (row)
        if (equals(row->yaml, modern ?: key))
            return choose(choices, row, modern ? FROM_OLD_YAML : FROM_YAML, value, origin, failure);
    dft_message_addf(choices->settings, "warning", "%s is not a setting, and was ignored", origin);
    return 0;
}

static int read_yaml(const struct dft_message *request, struct choices *choices,
                     struct failure *failure)
{
    AUTO_FREE char *copy = copy_string(request_variable(request, "DFTRACER_CONFIGURATION") ?: "");
    AUTO_FREE char *path = NULL;
    struct dft_message *warnings = dft_message_get(request, "forgiving") ? choices->settings : NULL;

    if (!*trim(copy))
        return 0;
    return expand_home(request, trim(copy), &path, failure)
               ?: yaml_file_read_with_warnings(path, choose_from_yaml, choices, warnings, failure);
}

int choices_gather(struct choices *choices, struct failure *failure)
{
    const struct dft_message *request = choices->request;
    int result = read_yaml(request, choices, failure);

    FOR_EACH_OPTION (row) {
        const char *value = row->variable ? request_variable(request, row->variable) : NULL;

        if (value)
            result =
                result ?: choose(choices, row, FROM_ENVIRONMENT, value, row->variable, failure);
        if (row->field)
            dft_message_foreach (flag, request, row->field)
                result = result ?: choose(choices, row, FROM_FLAG, flag, row->field, failure);
    }
    add_list(&choices->of[OPTION_DATA_DIR].items, dft_message_get(request, "data_dirs") ?: "");
    return result;
}

int choices_add(const struct choices *choices, enum option_id id, setting_adder *add,
                struct failure *failure)
{
    int result = add(chosen(choices, id), choices->settings, failure);

    if (!result)
        return 0;
    return choices_ignore(result, choices, failure)
               ?: add(option_rows[id].fallback, choices->settings, failure);
}

void choices_free(struct choices *choices)
{
    for (enum option_id id = 0; id < OPTION_COUNT; id++)
        dft_message_free(&choices->of[id].items);
}
