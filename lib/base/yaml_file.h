/* A YAML file of nested mappings, as flat "section.key" and value pairs. */
#pragma once

#include "failure.h"

/* Keys come in lower case. A list gives one call per item, an empty list one with "", and an empty
 * value none. */
typedef int yaml_visitor(void *context, const char *key, const char *value, const char *place,
                         struct failure *failure);

/* Keeps the first of a key that is given twice, with a `warning` in `warnings`, unless NULL. */
int yaml_file_read_with_warnings(const char *path, yaml_visitor *visit, void *context,
                                 struct dft_message *warnings, struct failure *failure);
int yaml_file_read(const char *path, yaml_visitor *visit, void *context, struct failure *failure);
