/* Finding a process's interpreter, and deciding whether it can be read. */
#include "python_codes.h"
#include "python_state.h"
#include "python_versions.h"

#define TYPE_SIZE_FIELD 24 /* tp_basicsize, from ob_type */

struct candidate {
    struct module *module, *executable;
};

static bool has(const struct candidate *candidate, const char *symbol)
{
    return module_symbol(candidate->module, symbol, NULL);
}

/* An executable that refers to a library's variable gets its own copy, which everyone then uses. */
static uint64_t variable(const struct candidate *candidate, const char *symbol)
{
    uint64_t copy = candidate->executable ? module_symbol(candidate->executable, symbol, NULL) : 0;

    return copy ? copy : module_symbol(candidate->module, symbol, NULL);
}

/* The value that the file gives it, which is there before the interpreter starts. */
static bool read_initial(const struct candidate *candidate, const char *symbol, size_t offset,
                         void *value, size_t size)
{
    uint64_t address = module_symbol(candidate->module, symbol, NULL);

    return address && module_read(candidate->module, address + offset, value, size);
}

/* Py_Version came with 3.11. The two versions before it are known by functions that they added. */
static int minor_version(const struct candidate *candidate)
{
    uint32_t version;

    if (has(candidate, "Py_Version"))
        return read_initial(candidate, "Py_Version", 0, &version, sizeof(version)) &&
                       version >> 24 == 3
                   ? (int)(version >> 16 & 0xff)
                   : -1;
    return has(candidate, "PyGC_Enable") ? 10 : has(candidate, "PyCMethod_New") ? 9 : 0;
}

static uint64_t size_of_instances(const struct candidate *candidate, const char *type,
                                  const struct python_layout *layout)
{
    uint64_t size = 0;

    read_initial(candidate, type, layout->object_type + TYPE_SIZE_FIELD, &size, sizeof(size));
    return size;
}

/* A build that adds fields to its objects gives itself away in the sizes of its types. */
static bool types_fit(const struct candidate *candidate, const struct python *python)
{
    const struct python_layout *layout = &python->layout;
    uint64_t code_size = python->minor <= 10 ? 176 : layout->code_size;

    return layout->runtime && layout->code_type && layout->string_type && layout->bytes_type &&
           size_of_instances(candidate, "PyCode_Type", layout) == code_size &&
           size_of_instances(candidate, "PyUnicode_Type", layout) == layout->wide_data + 8u;
}

static bool lay_out(const struct candidate *candidate, const struct memory *memory,
                    struct python *python, char *note)
{
    struct debug_offsets offsets = {};
    struct python_layout *layout = &python->layout;
    int minor = python->minor = minor_version(candidate);

    if (minor >= FIRST_SELF_DESCRIBED_MINOR)
        read_initial(candidate, "_PyRuntime", 0, &offsets, sizeof(offsets));
    if (!python_offsets(minor, offsets.is_free_threaded, layout)) {
        char name[32] = "this version of Python";

        if (minor > 0)
            snprintf(name, sizeof(name), "CPython 3.%d", minor);
        snprintf(note, PYTHON_NOTE_MAX, "%s is not one of CPython 3.%d to 3.%d" ONLY_NATIVE, name,
                 OLDEST_MINOR, NEWEST_MINOR);
        return false;
    }
    layout->runtime = variable(candidate, "_PyRuntime");
    layout->code_type = variable(candidate, "PyCode_Type");
    layout->string_type = variable(candidate, "PyUnicode_Type");
    layout->bytes_type = variable(candidate, "PyBytes_Type");
    if (has(candidate, "_Py_NegativeRefcount")) {
        snprintf(note, PYTHON_NOTE_MAX, "this CPython 3.%d is a debug build" ONLY_NATIVE, minor);
        return false;
    }
    if ((minor < FIRST_SELF_DESCRIBED_MINOR ||
         python_apply_debug_offsets(minor, &offsets, layout)) &&
        types_fit(candidate, python) && python_fits(python, memory))
        return true;
    snprintf(note, PYTHON_NOTE_MAX, PYTHON_MISFIT_NOTE);
    return false;
}

static bool is_named_for_python(const struct module *module)
{
    return starts_with(module_name(module), "libpython") ||
           starts_with(module_name(module), "python");
}

/* The executable comes first, as it does for the loader. Other files are opened only by name. */
static bool find_candidate(struct module *const *modules, size_t count, struct candidate *candidate)
{
    for (size_t index = 0; index < count; index++)
        if (module_is_executable(modules[index]))
            candidate->module = candidate->executable = modules[index];
    if (candidate->module && has(candidate, "Py_GetVersion"))
        return true;
    for (size_t index = 0; index < count; index++) {
        candidate->module = modules[index];
        if (is_named_for_python(modules[index]) && has(candidate, "Py_GetVersion"))
            return true;
    }
    return false;
}

struct python *python_discover(struct module *const *modules, size_t count,
                               const struct memory *memory, char note[PYTHON_NOTE_MAX])
{
    struct candidate candidate = {};
    struct python found = {};

    *note = '\0';
    if (!find_candidate(modules, count, &candidate)) {
        for (size_t index = 0; index < count; index++)
            if (starts_with(module_name(modules[index]), "libpypy"))
                snprintf(note, PYTHON_NOTE_MAX, "this Python is PyPy" ONLY_NATIVE);
        return NULL;
    }
    if (!lay_out(&candidate, memory, &found, note))
        return NULL;
    module_span(candidate.module, &found.start, &found.end);
    found.is_whole_module = is_named_for_python(candidate.module);
    found.codes = codes_new();
    return memcpy(NEW(struct python), &found, sizeof(found));
}

struct python *python_fork(const struct python *parent)
{
    codes_share(parent->codes);
    return memcpy(NEW(struct python), parent, sizeof(*parent));
}

void python_free(struct python *python)
{
    if (python)
        codes_release(python->codes);
    free(python);
}

void python_layout(const struct python *python, struct python_layout *layout)
{
    *layout = python->layout;
}
