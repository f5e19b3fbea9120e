#include "formats/tokens.h"

#include "base/numbers.h"
#include "base/shape.h"
#include "formats/foreign.h"
#include "formats/npy.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum {
    /* llm.c's files open with 256 words: a date, a version and the count of tokens. */
    HEADER_WORDS = 256,
    MAGIC_OF_U16 = 20240520,
    MAGIC_OF_U32 = 20240801,

    /* A bare file is judged by so many windows, spread over its length. */
    WINDOWS = 16,
    WINDOW_BYTES = 4096,
    ENOUGH_WORDS = 16,
    LARGEST_HIGH_HALF = 15, /* no vocabulary has more than 2^20 tokens */
};

bool tokens_have_header(const uint8_t *start) {
    uint32_t magic = 0;
    memcpy(&magic, start, sizeof magic);
    return magic == MAGIC_OF_U16 || magic == MAGIC_OF_U32 ||
           memcmp(start, NPY_MAGIC, strlen(NPY_MAGIC)) == 0;
}

static yk_status take_npy(file_array *tokens, yk_failure *failure) {
    TRY(npy_read_header(tokens, failure));
    if (element_is_float(tokens->type) || tokens->shape.rank > 2) {
        return FAIL(failure, YK_ERROR_INPUT,
                    "%s holds %s %s, and a .npy file serves only for tokens, as integers [N] or "
                    "[N, T]; save other data with safetensors.numpy.save_file({\"inputs\": x, "
                    "\"labels\": y}, \"data.safetensors\")",
                    tokens->input.path, element_name(tokens->type),
                    shape_phrase(tokens->shape).text);
    }
    tokens->shape = YK_SHAPE(shape_elements(tokens->shape));
    return YK_OK;
}

static yk_status take_llm_c(file_array *tokens, const uint32_t *header, yk_failure *failure) {
    tokens->type = header[0] == MAGIC_OF_U16 ? ELEMENT_U16 : ELEMENT_U32;
    tokens->offset = HEADER_WORDS * sizeof *header;
    tokens->shape = YK_SHAPE(header[2]);
    if (tokens->offset + header[2] * (uint64_t)element_size(tokens->type) != tokens->input.bytes) {
        return FAIL(failure, YK_ERROR_INPUT,
                    "%s is truncated or damaged: its header gives another count, of %" PRIu32
                    " tokens; copy or write it again",
                    tokens->input.path, header[2]);
    }
    return YK_OK;
}

static yk_status take_bare(file_array *tokens, element_type type, yk_failure *failure) {
    tokens->type = type;
    tokens->shape = YK_SHAPE((int64_t)(tokens->input.bytes / element_size(type)));
    if (tokens->input.bytes % element_size(type)) {
        return FAIL(failure, YK_ERROR_INPUT,
                    "%s is truncated, or does not hold %zu-bit tokens: it has %s; copy it again, "
                    "or give its type with --token-type",
                    tokens->input.path, 8 * element_size(type),
                    tokens->input.bytes % 2 ? "an odd number of bytes" : "bytes left over");
    }
    return YK_OK;
}

/* The largest upper and lower 16 bits of 32-bit words. */
typedef struct halves {
    uint32_t high;
    uint32_t low;
} halves;

/* What the file's bytes show when they are taken 32 and 64 bits at a time. */
typedef struct evidence {
    int64_t words;
    halves little_endian;
    halves big_endian;
    bool odd_words_used;
    bool fractions[2];       /* as f32 and as f64, some number is no id */
    bool bytes_seen[2][256]; /* at the even and at the odd places */
} evidence;

static void widen(halves *largest, uint32_t word) {
    *largest = (halves){MAX(largest->high, word >> 16), MAX(largest->low, word & 0xFFFF)};
}

static bool is_id(double value) {
    return value >= 0 && value < 0x1p24 && value == floor(value);
}

static void weigh(const uint8_t *window, size_t bytes, evidence *found) {
    for (size_t at = 0; at < bytes; at++) {
        found->bytes_seen[at % 2][window[at]] = true;
    }
    for (size_t at = 0; at + sizeof(int32_t) <= bytes; at += sizeof(int32_t)) {
        int32_t word = 0;
        float single = 0;
        double wide = 0;
        memcpy(&word, window + at, sizeof word);
        memcpy(&single, window + at, sizeof single);
        if (at % sizeof wide) {
            memcpy(&wide, window + at - sizeof word, sizeof wide);
        }
        found->words++;
        found->fractions[0] |= !is_id(single);
        found->fractions[1] |= !is_id(wide);
        /* Padding is often -1 or -100. */
        uint32_t bits = word < 0 && word >= -100 ? 0 : (uint32_t)word;
        widen(&found->little_endian, bits);
        widen(&found->big_endian, __builtin_bswap32(bits));
        found->odd_words_used |= at % sizeof wide && bits;
    }
}

/* In 16-bit ids, the even and the odd places hold numbers of the same range. */
static bool are_wide_ids(halves largest, int64_t words) {
    uint32_t allowed = words < ENOUGH_WORDS ? 0 : LARGEST_HIGH_HALF;
    return words > 1 && largest.high <= allowed && largest.low > 64 * largest.high;
}

/* 16-bit ids use their upper byte only when the lower one has run through all its values. Ids of
 * one byte have the same few values in both places. */
static bool are_single_bytes(const evidence *found) {
    enum { MOST_VALUES = 192 };
    int either = 0;
    int both = 0;
    for (size_t value = 0; value < COUNT_OF(found->bytes_seen[0]); value++) {
        either += found->bytes_seen[0][value] || found->bytes_seen[1][value];
        both += found->bytes_seen[0][value] && found->bytes_seen[1][value];
    }
    return found->words >= ENOUGH_WORDS && both > 1 && either <= MOST_VALUES &&
           4 * both >= 3 * either;
}

/* NULL if they may be 16-bit ids. */
static const char *judge(const evidence *found) {
    if (are_wide_ids(found->little_endian, found->words)) {
        return found->odd_words_used
                   ? "32-bit integers, since every second 16-bit number is 0 or nearly so; read "
                     "it with --token-type u32"
                   : "64-bit integers, since three 16-bit numbers in four are 0 or nearly so; "
                     "read it with --token-type i64";
    }
    if (are_single_bytes(found)) {
        return "8-bit integers, since its even and odd bytes have the same few values; save it "
               "with np.save(\"train.npy\", np.fromfile(path, \"u1\"))";
    }
    bool all_zero = found->little_endian.high == 0 && found->little_endian.low == 0;
    bool floats = !all_zero && !(found->fractions[0] && found->fractions[1]);
    return found->words >= ENOUGH_WORDS && (floats || are_wide_ids(found->big_endian, found->words))
               ? "floats or big-endian integers; save it with np.save(\"train.npy\", "
                 "ids.astype(\"u4\"))"
               : NULL;
}

static yk_status gather(const input_file *input, evidence *found, yk_failure *failure) {
    uint64_t stride = MAX(input->bytes / WINDOWS / sizeof(double) * sizeof(double), WINDOW_BYTES);
    for (uint64_t at = 0; at < input->bytes; at += stride) {
        uint8_t window[WINDOW_BYTES];
        size_t bytes = (size_t)MIN(sizeof window, input->bytes - at);
        TRY(input_file_read(input, at, window, bytes, failure));
        weigh(window, bytes, found);
    }
    return YK_OK;
}

static yk_status check_width(const input_file *input, yk_token_type type, yk_failure *failure) {
    evidence found = {0};
    TRY(gather(input, &found, failure));
    if (type != YK_TOKENS_DEFAULT) {
        bool wider = (type == YK_TOKENS_U32 || type == YK_TOKENS_I32) &&
                     found.words >= ENOUGH_WORDS && found.little_endian.low > 0 &&
                     !found.odd_words_used;
        return wider ? FAIL(failure, YK_ERROR_INPUT,
                            "%s does not hold 32-bit tokens, since every second one would be 0; "
                            "read it with --token-type i64",
                            input->path)
                     : YK_OK;
    }
    const char *verdict = judge(&found);
    return verdict ? FAIL(failure, YK_ERROR_INPUT,
                          "%s does not state the type of its tokens, and seems to hold %s. If they "
                          "do have 16 bits, give --token-type u16",
                          input->path, verdict)
                   : YK_OK;
}

/* llm.c's checkpoints, tokenizers and evaluation sets have such headers too. */
static bool is_other_llm_c_file(const uint32_t *header, uint64_t bytes) {
    static const uint32_t zeros[HEADER_WORDS / 2];
    return bytes >= HEADER_WORDS * sizeof *header && header[0] / 10000 == 2024 &&
           memcmp(header + HEADER_WORDS / 2, zeros, sizeof zeros) == 0;
}

static yk_status open_and_read_start(const char *path, file_array *tokens, uint32_t *header,
                                     yk_failure *failure) {
    *tokens = (file_array){.name = "the tokens"};
    TRY(input_file_open(path, &tokens->input, failure));
    return input_file_read(&tokens->input, 0, header,
                           (size_t)MIN(HEADER_WORDS * sizeof *header, tokens->input.bytes),
                           failure);
}

yk_status tokens_open(const char *path, yk_token_type type, file_array *tokens,
                      yk_failure *failure) {
    static const element_type types[] = {[YK_TOKENS_DEFAULT] = ELEMENT_U16,
                                         [YK_TOKENS_U16] = ELEMENT_U16,
                                         [YK_TOKENS_U32] = ELEMENT_U32,
                                         [YK_TOKENS_I32] = ELEMENT_I32,
                                         [YK_TOKENS_I64] = ELEMENT_I64};
    uint32_t header[HEADER_WORDS] = {0};
    TRY(open_and_read_start(path, tokens, header, failure));
    if (tokens_have_header((const uint8_t *)header)) {
        return header[0] == MAGIC_OF_U16 || header[0] == MAGIC_OF_U32
                   ? take_llm_c(tokens, header, failure)
                   : take_npy(tokens, failure);
    }
    if (is_other_llm_c_file(header, tokens->input.bytes)) {
        return FAIL(failure, YK_ERROR_INPUT,
                    "%s has llm.c's header %" PRIu32 ", which is not that of a file of tokens; "
                    "those have %d or %d",
                    path, header[0], MAGIC_OF_U16, MAGIC_OF_U32);
    }
    TRY(foreign_check_data(&tokens->input, failure));
    TRY(take_bare(tokens, types[type], failure));
    return check_width(&tokens->input, type, failure);
}

yk_status tokens_open_as_release_1(const char *path, file_array *tokens, yk_failure *failure) {
    uint32_t header[HEADER_WORDS] = {0};
    TRY(open_and_read_start(path, tokens, header, failure));
    return header[0] == MAGIC_OF_U16 ? take_llm_c(tokens, header, failure)
                                     : take_bare(tokens, ELEMENT_U16, failure);
}
