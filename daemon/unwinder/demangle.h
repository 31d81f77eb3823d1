/* Symbols as their programmers know them. */
#pragma once

/* Finds the C++ runtime's demangler. Without it, C++ names stay as they are. */
void demangle_prepare(void);

/*
 * The caller frees it. It has no parameters, result type, version or suffix of a compiler's clone,
 * and a long one has `<...>` for its template arguments.
 */
char *demangle(const char *symbol);
