#include "gzip.h"

#include <isa-l/igzip_lib.h>

struct compressor {
    struct isal_zstream stream;
    uint8_t level_buffer[ISAL_DEF_LVL1_DEFAULT];
};

size_t gzip_member(void *out, const void *text, size_t size)
{
    static __thread struct compressor *compressor; /* only shards compress, and they never end */

    if (!compressor)
        compressor = NEW(struct compressor);
    struct isal_zstream *stream = &compressor->stream;

    isal_deflate_stateless_init(stream);
    stream->level = 1;
    stream->level_buf = compressor->level_buffer;
    stream->level_buf_size = sizeof(compressor->level_buffer);
    stream->gzip_flag = IGZIP_GZIP;
    stream->end_of_stream = 1;
    stream->next_in = (uint8_t *)text;
    stream->avail_in = size;
    stream->next_out = out;
    stream->avail_out = gzip_bound(size);
    if (isal_deflate_stateless(stream) != COMP_OK)
        abort(); /* only too little room can fail it */
    return stream->total_out;
}
