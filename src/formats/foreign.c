#include "formats/foreign.h"

#include "base/names.h"
#include "base/numbers.h"

#include <string.h>
#include <utf8proc.h>

#define SAVE_SAMPLES                                                                        \
    "\n  safetensors.numpy.save_file({\"inputs\": x, \"labels\": y}, \"data.safetensors\")" \
    "\nwhere x is a contiguous array of floats [N, D] or [N, C, H, W], and y one of integers [N]"
#define SAVE_TOKENS "\n  np.save(\"train.npy\", np.array(ids, dtype=\"u4\"))"
#define SAVE_EITHER "save samples with" SAVE_SAMPLES "; or save token ids with" SAVE_TOKENS
#define SAVE_WEIGHTS \
    "load it in Python, and save its arrays under PyTorch's keys with safetensors.numpy.save_file"

typedef struct file_start {
    const char *path;
    uint8_t data[1024]; /* zeros follow a shorter file */
    size_t bytes;
} file_start;

typedef struct foreign_kind {
    const char *what; /* NULL if the file is of no such kind */
    const char *advice_for_data;
    const char *advice_for_weights; /* NULL if the reader of weights has its own words */
} foreign_kind;

#define HAS_AT(start, offset, magic) \
    (memcmp((start)->data + (offset), magic, sizeof(magic) - 1) == 0)

static yk_status read_start(const input_file *file, file_start *start, yk_failure *failure) {
    *start = (file_start){file->path, .bytes = (size_t)MIN(sizeof start->data, file->bytes)};
    return input_file_read(file, 0, start->data, start->bytes, failure);
}

/* The name of a zip archive's first entry follows 30 bytes of its header. */
static bool is_npz(const file_start *start) {
    size_t length = start->data[26];
    return HAS_AT(start, 0, "PK\3\4") && HAS_AT(start, 30 + length - 4, ".npy");
}

/* torch.save writes a zip archive, or in its old format a pickle that opens with a magic number.
 * From protocol 4 on, a frame's header comes between. */
static bool is_pytorch_file(const file_start *start) {
    static const char magic[] = "\x8A\x0A\x6C\xFC\x9C\x46\xF9";
    return (HAS_AT(start, 0, "PK\3\4") && !is_npz(start) &&
            !name_has_ending(start->path, ".zip")) ||
           (start->data[0] == 0x80 && memmem(start->data, 24, magic, sizeof magic - 1));
}

static bool has_any_ending(const char *path, const char *const *endings) {
    while (*endings && !name_has_ending(path, *endings)) {
        endings++;
    }
    return *endings != NULL;
}
#define HAS_ENDING(start, ...) has_any_ending((start)->path, (const char *[]){__VA_ARGS__, NULL})

static bool is_utf8(const file_start *start) {
    utf8proc_int32_t point = 0;
    utf8proc_ssize_t step = 1;
    for (size_t at = 0; at < start->bytes && step > 0; at += (size_t)step) {
        step = utf8proc_iterate(start->data + at, (utf8proc_ssize_t)(start->bytes - at), &point);
    }
    return step > 0;
}

/* Escape is left out, since logs are coloured with it. */
static size_t count_controls(const uint8_t *data, size_t bytes) {
    size_t count = 0;
    for (size_t at = 0; at < bytes; at++) {
        count += data[at] < '\t' || (data[at] > '\r' && data[at] < ' ' && data[at] != '\033');
    }
    return count;
}

/* Leaves out 16-bit numbers that repeat the one before, as padding tokens do. */
static size_t count_varied(const file_start *start) {
    size_t count = MIN(start->bytes, 2);
    for (size_t at = 2; at + 2 <= start->bytes; at += 2) {
        count += memcmp(start->data + at, start->data + at - 2, 2) ? 2 : 0;
    }
    return count;
}

/* In binary numbers, a tenth of the bytes or more are control characters. A safetensors file has
 * them only in the 8 bytes before its JSON. */
static bool is_text(const file_start *start) {
    enum { ENOUGH_IN_UTF8 = 12, ENOUGH_IN_ANY_ENCODING = 256, BYTES_FOR_A_STRAY = 48 };
    if (HAS_AT(start, 0, "\xFF\xFE") && start->data[2] && !start->data[3]) {
        return true; /* UTF-16, as Windows writes it */
    }
    size_t controls = count_controls(start->data, start->bytes);
    size_t varied = count_varied(start);
    if (count_controls(start->data, MIN(start->bytes, 8)) > 0 ||
        controls > varied / BYTES_FOR_A_STRAY) {
        return false;
    }
    return varied >= ENOUGH_IN_ANY_ENCODING || (start->bytes >= ENOUGH_IN_UTF8 && is_utf8(start)) ||
           HAS_ENDING(start, ".txt", ".csv");
}

/* A short magic number counts only with its usual name, since two tokens could spell it. */
static bool is_archive(const file_start *start) {
    return HAS_AT(start, 0, "PK\3\4") || HAS_AT(start, 257, "ustar\0") ||
           HAS_AT(start, 257, "ustar  \0") || HAS_AT(start, 0, "\3757zXZ") ||
           HAS_AT(start, 0, "\x28\xB5\x2F\xFD") || HAS_AT(start, 0, "7z\xBC\xAF") ||
           (HAS_AT(start, 0, "\x1F\x8B\x08") && start->data[3] < 0x20) ||
           (HAS_AT(start, 0, "BZh") && HAS_ENDING(start, ".bz2"));
}

static foreign_kind identify(const file_start *start) {
    static const char fetch[] = "fetch the real file with git lfs pull";
    static const char unpack[] = "unpack it, and name what comes out";
    bool textual = is_text(start);
    const struct {
        bool matches;
        foreign_kind kind;
    } kinds[] = {
        {HAS_AT(start, 0, "version http"), {"a Git LFS pointer", fetch, fetch}},
        {is_npz(start),
         {"NumPy's .npz archive", "take its arrays with np.load, and " SAVE_EITHER, SAVE_WEIGHTS}},
        {is_pytorch_file(start),
         {"a PyTorch pickle", "take its tensors with torch.load and .numpy(), and " SAVE_EITHER}},
        {is_archive(start), {"an archive or a compressed file", unpack, unpack}},
        {HAS_AT(start, 0, "\x93NUMPY"), {"NumPy's .npy file", SAVE_EITHER, SAVE_WEIGHTS}},
        {HAS_AT(start, 0, "\x89HDF"),
         {"an HDF5 file", "take its arrays with h5py, and " SAVE_EITHER, SAVE_WEIGHTS}},
        {HAS_AT(start, 0, "PAR1") || HAS_AT(start, 0, "ARROW1") || HAS_ENDING(start, ".arrow"),
         {"a Parquet or Arrow table", "take its columns with pyarrow, and " SAVE_EITHER}},
        {start->data[0] == 0x80 && HAS_ENDING(start, ".pkl", ".pickle", ".p"),
         {"a Python pickle", "load it in Python, and " SAVE_EITHER, SAVE_WEIGHTS}},
        {HAS_AT(start, 0, "\x89PNG") ||
             (HAS_AT(start, 0, "\xFF\xD8\xFF") && HAS_ENDING(start, ".jpg", ".jpeg")),
         {"a single picture", "name a folder that has a sub-folder of pictures for each class"}},
        {textual && HAS_ENDING(start, ".csv", ".tsv"),
         {"a table in CSV text",
          "take its columns with pandas.read_csv, and save them with" SAVE_SAMPLES}},
        {textual,
         {"text", "a model needs token ids, so run its tokenizer with\n  python -m yoke.text "
                  "MODEL_FOLDER INPUT OUTPUT\nor save your own ids with" SAVE_TOKENS}},
    };
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (kinds[i].matches) {
            return kinds[i].kind;
        }
    }
    return (foreign_kind){0};
}

yk_status foreign_check(const input_file *file, yk_failure *failure) {
    file_start start;
    TRY(read_start(file, &start, failure));
    if (is_pytorch_file(&start)) {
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
    foreign_kind kind = identify(&start);
    return kind.advice_for_weights ? FAIL(failure, YK_ERROR_INPUT, "%s looks like %s; %s",
                                          file->path, kind.what, kind.advice_for_weights)
                                   : YK_OK;
}

yk_status foreign_check_data(const input_file *file, yk_failure *failure) {
    file_start start;
    TRY(read_start(file, &start, failure));
    foreign_kind kind = identify(&start);
    return kind.what ? FAIL(failure, YK_ERROR_INPUT,
                            "%s looks like %s, which Yoke does not read as data; %s", file->path,
                            kind.what, kind.advice_for_data)
                     : YK_OK;
}
