/* Makes a shader's divisions, exponentials, logarithms and roots less accurate, by rewriting its
 * SPIR-V. */
#include "layer.h"
#include "support.h"

#include <stdlib.h>
#include <string.h>

/* From the specifications of SPIR-V and of GLSL.std.450. */
enum { HEADER_WORDS = 5, BOUND_WORD = 3, FLOAT_ONE = 0x3F800000 };
enum { OP_EXT_INST = 12, OP_TYPE_FLOAT = 22, OP_CONSTANT = 43 };
enum { OP_F_MUL = 133, OP_F_DIV = 136, OP_VECTOR_TIMES_SCALAR = 142 };
enum { EXP = 27, LOG = 28, SQRT = 31, INVERSE_SQRT = 32 };

typedef struct rewriter {
    uint32_t *words;
    size_t count;
    uint32_t float_type;
    uint32_t factor; /* the constant's id */
} rewriter;

static uint32_t *append(rewriter *r, const uint32_t *words, size_t count) {
    r->count += count;
    return memcpy(r->words + r->count - count, words, count * sizeof *words);
}

static void append_scaling(rewriter *r, uint32_t type, uint32_t result, uint32_t operand) {
    uint32_t op = type == r->float_type ? OP_F_MUL : OP_VECTOR_TIMES_SCALAR;
    append(r, (uint32_t[]){5U << 16 | op, type, result, operand, r->factor}, 5);
}

static void append_inexact(rewriter *r, const uint32_t *instruction, uint32_t length) {
    bool exponential = (instruction[0] & 0xffff) == OP_EXT_INST && instruction[4] == EXP;
    uint32_t exact = r->words[BOUND_WORD]++;
    uint32_t argument = r->words[BOUND_WORD]++;
    if (exponential) {
        append_scaling(r, instruction[1], argument, instruction[5]);
    }
    uint32_t *copy = append(r, instruction, length);
    copy[2] = exact;
    if (exponential) {
        copy[5] = argument;
    }
    append_scaling(r, instruction[1], instruction[2], exact);
}

static bool may_be_inexact(const uint32_t *instruction) {
    uint32_t op = instruction[0] & 0xffff;
    uint32_t function = op == OP_EXT_INST ? instruction[4] : 0;
    return op == OP_F_DIV || function == EXP || function == LOG || function == SQRT ||
           function == INVERSE_SQRT;
}

uint32_t *make_inexact(VkShaderModuleCreateInfo *info, uint32_t units) {
    size_t words = info->codeSize / sizeof *info->pCode;
    rewriter r = {calloc(3 * words, sizeof *r.words)};
    if (!r.words) {
        fail_loudly("the host is out of memory");
    }
    append(&r, info->pCode, HEADER_WORDS);
    for (size_t at = HEADER_WORDS; at < words; at += info->pCode[at] >> 16) {
        const uint32_t *instruction = info->pCode + at;
        uint32_t length = instruction[0] >> 16;
        if (may_be_inexact(instruction)) {
            append_inexact(&r, instruction, length);
        } else {
            append(&r, instruction, length);
        }
        if ((instruction[0] & 0xffff) == OP_TYPE_FLOAT && instruction[2] == 32) {
            r.float_type = instruction[1];
            r.factor = r.words[BOUND_WORD]++;
            append(&r,
                   (uint32_t[]){4U << 16 | OP_CONSTANT, r.float_type, r.factor, FLOAT_ONE + units},
                   4);
        }
    }
    info->pCode = r.words;
    info->codeSize = r.count * sizeof *r.words;
    return r.words;
}
