/* What an output's name holds already. */
#ifndef YOKE_TOOLS_CLI_OUTPUTS_FILE_KINDS_H
#define YOKE_TOOLS_CLI_OUTPUTS_FILE_KINDS_H

typedef enum file_kind {
    FILE_NOTHING, /* it is absent, or empty */
    FILE_CHECKPOINT,
    FILE_LOG,
    FILE_TENSORS, /* weights or logits, and no samples */
    FILE_REPORT,  /* JSON or XML, as traces and lists of kernels are */
    FILE_OTHER,
} file_kind;

/* By its content. `path` may be NULL. */
file_kind file_kind_of(const char *path);

#endif
