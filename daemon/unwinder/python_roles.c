/* Which native frames are only the interpreter's way from one Python frame to the next. */
#include "lib/base/basics.h"
#include "python_state.h"

enum python_role python_role_of(const struct python *python, uint64_t address, const char *symbol)
{
    if (address < python->start || address >= python->end)
        return PYTHON_UNRELATED;
    if (symbol && starts_with(symbol, "_PyEval_EvalFrameDefault"))
        return PYTHON_EVALUATOR;
    return python->is_whole_module || !symbol || starts_with(symbol + (*symbol == '_'), "Py")
               ? PYTHON_PLUMBING
               : PYTHON_UNRELATED;
}
