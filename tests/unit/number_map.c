/* The map against a plain array, through random changes that fill it and empty it by turns. */
#include "lib/base/number_map.h"
#include "check.h"

#define KEYS 3000

int main(void)
{
    static char values[2], *expected[KEYS];
    struct number_map map = {};
    size_t count = 0;
    char *value;

    for (int step = 0; step < 300000; step++) {
        uint64_t index = random_bits() % KEYS, key = index << (index % 3 * 16);
        bool is_filling = step / 20000 % 2 == 0;

        key = key << 2 | index % 3;
        CHECK(number_map_find(&map, key) == expected[index], "at step %d\n", step);
        value = (random_bits() % 8 != 0) == is_filling ? &values[step % 2] : NULL;
        if (value)
            CHECK(number_map_put(&map, key, value) == expected[index], "at step %d\n", step);
        else
            number_map_remove(&map, key);
        count += !!value - !!expected[index];
        expected[index] = value;
        CHECK(map.count == count, "at step %d\n", step);
    }
    foreach_in_map (value, &map)
        count--;
    CHECK(count == 0, "%zu were not visited\n", count);
    number_map_clear(&map);
    CHECK(!number_map_find(&map, 0), "after it was cleared\n");
    return 0;
}
