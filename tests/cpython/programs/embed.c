/* A program with a shared libpython. It holds its own copies of the variables that it refers to. */
#include <Python.h>

int main(int argc, char **argv)
{
    int status = Py_BytesMain(argc, argv);

    return status + (PyCode_Type.tp_name == PyUnicode_Type.tp_name);
}
