/* For test_lustre.py: attributes in, each after its size in four bytes, and a line out for each. */
#include "daemon/agent/lustre.h"
#include "lib/base/basics.h"

int main(void)
{
    for (uint32_t size; fread(&size, sizeof(size), 1, stdin) == 1;) {
        AUTO_FREE char *attribute = malloc(size); /* no larger, so that the sanitizer can tell */

        if (fread(attribute, 1, size, stdin) != size)
            return 1;
        json_auto_t *components = lustre_components(attribute, size);

        json_dumpf(components ?: json_null(), stdout, JSON_ENCODE_ANY);
        putchar('\n');
    }
    return 0;
}
