#include "tools/cli/outputs/file_kinds.h"

#include "base/numbers.h"
#include "checkpoint/file.h"
#include "formats/safetensors.h"
#include "tools/cli/train/metrics_log.h"

#include <string.h>

static bool starts_with(const char *front, const char *start) {
    return strncmp(front, start, strlen(start)) == 0;
}

static bool holds_tensors(const char *path) {
    safetensors_file file;
    bool holds = safetensors_open(path, &file, NULL) == YK_OK &&
                 !safetensors_find(&file, "inputs") && !safetensors_find(&file, "input_ids") &&
                 !safetensors_find(&file, "labels");
    safetensors_close(&file);
    return holds;
}

file_kind file_kind_of(const char *path) {
    char front[sizeof METRICS_LOG_HEADER] = "";
    input_file file = {0};
    bool opened = path && input_file_open(path, &file, NULL) == YK_OK;
    uint64_t bytes = file.bytes;
    if (opened) {
        input_file_read(&file, 0, front, (size_t)MIN(bytes, sizeof front - 1), NULL);
    }
    input_file_close(&file);
    if (opened ? bytes == 0 : !path || !input_exists(path)) {
        return FILE_NOTHING;
    }
    if (starts_with(front, CHECKPOINT_MAGIC)) {
        return FILE_CHECKPOINT;
    }
    if (starts_with(front, METRICS_LOG_HEADER)) {
        return FILE_LOG;
    }
    if (holds_tensors(path)) {
        return FILE_TENSORS;
    }
    bool is_text = strlen(front) == MIN(bytes, sizeof front - 1);
    return is_text && (starts_with(front, "{\"") || starts_with(front, "<?xml")) ? FILE_REPORT
                                                                                 : FILE_OTHER;
}
