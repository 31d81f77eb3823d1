#include "gzip.h"

#include <isa-l/igzip_lib.h>

struct compressor {
    struct isal_zstream stream;
    uint8_t level_buffer[ISAL_DEF_LVL1_DEFAULT];
};

static pthread_key_t own_compressor;

__attribute__((constructor)) static void free_at_thread_exit(void)
{
    pthread_key_create(&own_compressor, free);
}

size_t gzip_member(void *out, const void *text, size_t size)
{
    struct compressor *compressor = pthread_getspecific(own_compressor);

    if (!compressor)
        pthread_setspecific(own_compressor, compressor = NEW(struct compressor));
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

size_t gunzip_member(void *text, size_t capacity, const void *member, size_t size)
{
    AUTO_FREE struct inflate_state *state = NEW(struct inflate_state);

    isal_inflate_init(state);
    state->crc_flag = ISAL_GZIP;
    state->next_in = (uint8_t *)member;
    state->avail_in = size;
    state->next_out = text;
    state->avail_out = capacity;
    return isal_inflate(state) == ISAL_DECOMP_OK && state->block_state == ISAL_BLOCK_FINISH
               ? state->total_out
               : 0;
}
