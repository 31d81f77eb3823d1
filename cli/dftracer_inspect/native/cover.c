/* The loop of `Cover` in intervals.py, which NumPy can do only by sorting. */
#include <stddef.h>
#include <stdint.h>

/* Intervals come in order of start. `fresh` gets where each begins to cover new time of its key. */
__attribute__((visibility("default"))) void add_cover(const int64_t *keys, const int64_t *starts,
                                                      const int64_t *ends, size_t count,
                                                      int64_t *reach, int64_t *total,
                                                      int64_t *fresh)
{
    for (size_t n = 0; n < count; n++) {
        int64_t key = keys[n], end = ends[n], reached = reach[key];
        int64_t from = starts[n] > reached ? starts[n] : reached;

        fresh[n] = from < end ? from : end;
        total[key] += end - fresh[n];
        reach[key] = reached > end ? reached : end;
    }
}
