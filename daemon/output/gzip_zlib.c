#include "gzip.h"

#include <zlib.h>

#define GZIP_WINDOW (MAX_WBITS + 16)

size_t gzip_member(void *out, const void *text, size_t size)
{
    z_stream stream = {
        .next_in = (Bytef *)text,
        .avail_in = size,
        .next_out = out,
        .avail_out = gzip_bound(size),
    };

    if (deflateInit2(&stream, 1, Z_DEFLATED, GZIP_WINDOW, 8, Z_DEFAULT_STRATEGY) != Z_OK ||
        deflate(&stream, Z_FINISH) != Z_STREAM_END)
        abort(); /* out of memory */
    deflateEnd(&stream);
    return stream.total_out;
}

size_t gunzip_member(void *text, size_t capacity, const void *member, size_t size)
{
    z_stream stream = {
        .next_in = (Bytef *)member,
        .avail_in = size,
        .next_out = text,
        .avail_out = capacity,
    };
    bool is_whole =
        inflateInit2(&stream, GZIP_WINDOW) == Z_OK && inflate(&stream, Z_FINISH) == Z_STREAM_END;

    inflateEnd(&stream);
    return is_whole ? stream.total_out : 0;
}
