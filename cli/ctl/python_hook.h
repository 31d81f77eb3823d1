/* Iteration markers for a Python that does not have our package installed. */
#ifndef DFT_CLI_PYTHON_HOOK_H
#define DFT_CLI_PYTHON_HOOK_H

/*
 * Puts lib/dftracer/markers.zip, if it was installed with this program, first on PYTHONPATH.
 * Returns 0 or a negative errno.
 */
int dft_export_python_hook(void);

#endif
