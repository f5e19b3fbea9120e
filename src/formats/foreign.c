#include "formats/foreign.h"

#include "base/numbers.h"

#include <string.h>

/* torch.save writes a zip archive, or in its old format a pickle that opens with a magic number.
 * From protocol 4 on, a frame's header comes between. */
static bool is_pytorch_file(const uint8_t *start, size_t bytes) {
    static const char magic[] = "\x8A\x0A\x6C\xFC\x9C\x46\xF9";
    return memcmp(start, "PK\3\4", 4) == 0 ||
           (start[0] == 0x80 && memmem(start, bytes, magic, sizeof magic - 1));
}

yk_status foreign_check(const input_file *file, yk_failure *failure) {
    uint8_t start[24] = {0};
    TRY(input_file_read(file, 0, start, (size_t)MIN(sizeof start, file->bytes), failure));
    if (is_pytorch_file(start, sizeof start)) {
        return FAIL(failure, YK_ERROR_INPUT,
                    "%s looks like a PyTorch pickle, which only Python can read; convert it to "
                    "safetensors with\n"
                    "  import torch, safetensors.torch\n"
                    "  state = torch.load(\"%s\", map_location=\"cpu\", weights_only=True)\n"
                    "  state = state.get(\"state_dict\", state)\n"
                    "  safetensors.torch.save_file({k: v.contiguous().clone() for k, v in "
                    "state.items()}, \"converted.safetensors\")",
                    file->path, file->path);
    }
    if (memcmp(start, "version http", 12) == 0) {
        return FAIL(failure, YK_ERROR_INPUT,
                    "%s looks like a Git LFS pointer; fetch the real file with git lfs pull",
                    file->path);
    }
    return YK_OK;
}
