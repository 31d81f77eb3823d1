/* Which native frames are only the interpreter's way from one Python frame to the next. */
#include "lib/base/basics.h"
#include "python_state.h"

/* Parts of names. The compiler adds endings of its own. */
static const char *const dispatchers[] = {
    "ectorcall",
    "_PyEval_Eval",
    "PyEval_Eval",
    "_PyEval_Vector",
    "PyObject_Call",
    "_FastCall",
    "_MakeTpCall",
    "call_function",
    "do_call_core",
    "cfunction_call",
    "type_call",
    "slot_tp_call",
    "function_code_fastcall",
    "Py_VectorCall",
};

/* Is it that function, or a piece of it such as `name.cold`? */
static bool is_function(const char *symbol, const char *name)
{
    return starts_with(symbol, name) && (!symbol[strlen(name)] || symbol[strlen(name)] == '.');
}

static bool is_libc(const char *name)
{
    return starts_with(name, "libc.so") || starts_with(name, "libc-2.") ||
           starts_with(name, "libpthread");
}

enum python_role python_role_of(const struct python *python, const struct module *module,
                                uint64_t address, const char *symbol)
{
    if (address < python->start || address >= python->end)
        return is_libc(module_name(module)) ? PYTHON_LIBC : PYTHON_UNRELATED;
    if (!symbol)
        return PYTHON_DISPATCH;
    if (is_function(symbol, "_PyEval_EvalFrameDefault"))
        return PYTHON_EVALUATOR;
    if (is_function(symbol, "gc_collect_main") || is_function(symbol, "_PyGC_Collect") ||
        (python->is_whole_module && is_function(symbol, "collect")))
        return PYTHON_COLLECTOR;
    if (is_function(symbol, "take_gil"))
        return PYTHON_LANDMARK;
    for (size_t index = 0; index < ARRAY_SIZE(dispatchers); index++)
        if (strstr(symbol, dispatchers[index]))
            return PYTHON_DISPATCH;
    return python->is_whole_module || starts_with(symbol + (*symbol == '_'), "Py")
               ? PYTHON_PLUMBING
               : PYTHON_UNRELATED;
}
