/* A compiler's fault, for the first-use check of cooperative matrices to find. */
#include "layer.h"

#include <stdlib.h>
#include <string.h>

enum { SPIRV_HEADER_WORDS = 5, SPIRV_OP_COPY_OBJECT = 83, SPIRV_OP_MATRIX_MULTIPLY_ADD = 4459 };

/* The words of a multiplication are its opcode, type, result, A, B and C. It becomes a copy of C.
 * Gives the words that are left. */
static size_t skip_first_multiply(uint32_t *code, size_t words) {
    for (size_t at = SPIRV_HEADER_WORDS; at < words; at += code[at] >> 16) {
        if ((code[at] & 0xffff) == SPIRV_OP_MATRIX_MULTIPLY_ADD) {
            size_t length = code[at] >> 16;
            code[at] = 4 << 16 | SPIRV_OP_COPY_OBJECT;
            code[at + 3] = code[at + 5];
            memmove(code + at + 4, code + at + length, (words - at - length) * sizeof *code);
            return words - (length - 4);
        }
    }
    return words;
}

VkResult create_wrong_shader(VkDevice handle, VkShaderModuleCreateInfo info,
                             const VkAllocationCallbacks *allocator, VkShaderModule *shader) {
    uint32_t *code = malloc(info.codeSize);
    if (!code) {
        return VK_ERROR_OUT_OF_HOST_MEMORY;
    }
    info.pCode = memcpy(code, info.pCode, info.codeSize);
    info.codeSize = skip_first_multiply(code, info.codeSize / sizeof *code) * sizeof *code;
    VkResult result = device_of(handle)->next.CreateShaderModule(handle, &info, allocator, shader);
    free(code);
    return result;
}
