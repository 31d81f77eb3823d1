/* zlib must get back any text from our own gzip members, however wrong the hints are. */
#include "daemon/output/deflate.h"
#include "check.h"
#include "daemon/output/gzip.h"

#define SIZE_LIMIT 200000

static char text[SIZE_LIMIT], back[SIZE_LIMIT];
static uint32_t hints[SIZE_LIMIT + 2];

static size_t check_round_trip(size_t size, size_t hint_count)
{
    AUTO_FREE char *copy = must(malloc(size + HINTED_SLACK));
    size_t member_size;

    /* What lies after the text may well look like more of it. */
    memset(mempcpy(copy, text, size), size ? text[size - 1] : 0, HINTED_SLACK);
    AUTO_FREE char *member =
        deflate_lines(&(struct lines){copy, size, hints, hint_count}, &member_size);

    CHECK(gunzip_member(back, sizeof(back), member, member_size) == size &&
              !memcmp(back, text, size),
          "%zu bytes with %zu hints\n", size, hint_count);
    return member_size;
}

static char random_byte(int alphabet)
{
    static const char json[] = "0123456789af\",:{}\n";

    /* The third is so uneven that its rarest bytes would get codes of over 15 bits. */
    return alphabet == 0   ? (char)random_bits()
           : alphabet == 1 ? json[random_bits() % strlen(json)]
                           : (char)('A' + __builtin_ctzll(random_bits() | 1 << 24));
}

/* New bytes, and copies of every length from every distance, up to just past deflate's limits. */
static void check_random_text(size_t size)
{
    int alphabet = random_bits() % 3, copy_odds = 1 << random_bits() % 8;
    uint32_t kinds = 1 << random_bits() % 11;
    size_t count = 0;

    for (size_t at = 0; at < size;) {
        size_t distance = (1 << random_bits() % 16) + random_bits() % 5 - 2;
        bool is_copy = random_bits() % copy_odds == 0 && distance && distance <= at;

        if (random_bits() % (is_copy ? 2 : 50) == 0)
            hints[count++] = HINT(at, random_bits() % kinds);
        for (size_t left = is_copy ? 1 + random_bits() % 300 : 1; left-- && at < size; at++)
            text[at] = is_copy ? text[at - distance] : random_byte(alphabet);
    }
    check_round_trip(size, count);
}

/* Two copies of noise, with a true hint at each. */
static void check_repeat(size_t length, size_t distance)
{
    for (size_t at = 0; at < distance + length; at++)
        text[at] = at < distance ? random_byte(0) : text[at - distance];
    hints[0] = HINT(0, 1);
    hints[1] = HINT(distance, 1);
    check_round_trip(distance + length, 2);
}

static void check_that_hints_help(void)
{
    size_t size = 0, count = 0;

    for (int line = 0; line < 2000; line++) {
        size += sprintf(text + size, "%u", (unsigned)(random_bits() % 1000));
        hints[count++] = HINT(size, 1);
        size += sprintf(text + size, " is all that is new in this line, which goes on and on\n");
    }
    CHECK(check_round_trip(size, count) < 2000 * 4, "a line takes over four bytes\n");
}

int main(void)
{
    for (size_t size = 0; size < 40; size++)
        check_random_text(size);
    for (int round = 0; round < 200; round++)
        check_random_text(random_bits() % (round % 4 ? 3000 : SIZE_LIMIT));
    for (size_t length = 1; length <= 260; length++)
        check_repeat(length, length % 40 + 1);
    for (size_t distance = 2; distance <= DISTANCE_MAX; distance *= 2)
        for (size_t more = 0; more < 3; more++)
            check_repeat(100, distance + (more == 2 ? distance / 2 : more));
    check_that_hints_help();
    return 0;
}
