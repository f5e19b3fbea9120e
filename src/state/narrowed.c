#include "state/narrowed.h"

#include "base/numbers.h"
#include "base/shape.h"
#include "formats/narrow.h"

#include <stdlib.h>

yk_status stored_read_wide(manager *m, stored *s, int64_t first, int64_t count, void *data,
                           yk_failure *failure) {
    if (!s->narrowed) {
        return stored_read(m, s, first, count, data, failure);
    }
    void *bytes = malloc(dtype_bytes(s->type, (uint64_t)MIN(count, STORED_PIECE_ELEMENTS)));
    yk_status status = bytes ? YK_OK : FAIL_HOST_MEMORY(failure);
    for (int64_t done = 0; bytes && status == YK_OK && done < count;
         done += STORED_PIECE_ELEMENTS) {
        int64_t part = MIN(STORED_PIECE_ELEMENTS, count - done);
        status = stored_read(m, s, first + done, part, bytes, failure);
        if (status == YK_OK) {
            narrow_decode(s->type, bytes, (size_t)part, (float *)data + done);
        }
    }
    free(bytes);
    return status;
}

typedef struct encoder {
    const wide_source *source;
    yk_dtype type;
    float *floats;
} encoder;

static yk_status encode_piece(void *user, int64_t first, int64_t count, void *data,
                              yk_failure *failure) {
    const encoder *e = user;
    TRY(e->source->fill(e->source->user, first, count, e->floats, failure));
    size_t held = narrow_encode(e->type, e->floats, (size_t)count, data);
    if (held == (size_t)count) {
        return YK_OK;
    }
    const wide_source *from = e->source;
    phrase fault = narrow_fault(e->type, e->floats[held], first + (int64_t)held);
    return from->name
               ? FAIL(failure, from->refusal, "%s: \"%s\" %s", from->origin, from->name, fault.text)
               : FAIL(failure, from->refusal, "%s %s", from->origin, fault.text);
}

static size_t largest_piece(const stored *s) {
    return (size_t)MIN(shape_elements(s->shape), STORED_PIECE_ELEMENTS);
}

yk_status stored_write_wide(manager *m, stored *s, const wide_source *source, yk_failure *failure) {
    if (!s->narrowed) {
        return stored_write_pieces(m, s, source->fill, source->user, failure);
    }
    encoder e = {source, s->type, malloc(largest_piece(s) * sizeof(float))};
    yk_status status =
        e.floats ? stored_write_pieces(m, s, encode_piece, &e, failure) : FAIL_HOST_MEMORY(failure);
    free(e.floats);
    return status;
}

yk_status stored_check_wide(const stored *s, const wide_source *source, yk_failure *failure) {
    if (!s->narrowed) {
        return YK_OK;
    }
    encoder e = {source, s->type, malloc(largest_piece(s) * sizeof(float))};
    void *bytes = malloc(dtype_bytes(s->type, largest_piece(s)));
    yk_status status = e.floats && bytes ? YK_OK : FAIL_HOST_MEMORY(failure);
    int64_t total = shape_elements(s->shape);
    for (int64_t first = 0; status == YK_OK && first < total; first += STORED_PIECE_ELEMENTS) {
        status = encode_piece(&e, first, MIN(STORED_PIECE_ELEMENTS, total - first), bytes, failure);
    }
    free(bytes);
    free(e.floats);
    return status;
}
