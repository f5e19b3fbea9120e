#include "data/part_names.h"

#include "base/names.h"
#include "base/numbers.h"
#include "formats/picture.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <utf8proc.h>

static const struct {
    const char *word;
    part_role role;
} role_words[] = {
    {"train", ROLE_TRAINING},
    {"training", ROLE_TRAINING},
    {"trn", ROLE_TRAINING},
    {"val", ROLE_VALIDATION},
    {"valid", ROLE_VALIDATION},
    {"validation", ROLE_VALIDATION},
    {"validate", ROLE_VALIDATION},
    {"dev", ROLE_VALIDATION},
    {"development", ROLE_VALIDATION},
    {"test", ROLE_TEST},
    {"testing", ROLE_TEST},
    {"tests", ROLE_TEST},
    {"tst", ROLE_TEST},
    {"eval", ROLE_EVALUATION},
    {"evaluation", ROLE_EVALUATION},
    {"evaluate", ROLE_EVALUATION},
    {"hold", ROLE_EVALUATION},
    {"held", ROLE_EVALUATION},
    {"unlabeled", ROLE_UNLABELLED},
    {"unlabelled", ROLE_UNLABELLED},
    {"pred", ROLE_UNLABELLED},
    {"predict", ROLE_UNLABELLED},
    {"prediction", ROLE_UNLABELLED},
    {"inference", ROLE_UNLABELLED},
};

typedef enum letter_kind { SEPARATOR, DIGIT, CAPITAL, SMALL } letter_kind;

static letter_kind kind_of(char letter) {
    if (letter >= '0' && letter <= '9') {
        return DIGIT;
    }
    if (letter >= 'A' && letter <= 'Z') {
        return CAPITAL;
    }
    return (letter >= 'a' && letter <= 'z') || (unsigned char)letter >= 0x80 ? SMALL : SEPARATOR;
}

/* "segTrain2" has the words "seg", "Train" and "2". */
static size_t word_length(const char *word, size_t room) {
    size_t length = 1;
    while (length < room &&
           (kind_of(word[length]) == kind_of(word[length - 1]) ||
            (kind_of(word[length]) == SMALL && kind_of(word[length - 1]) == CAPITAL))) {
        length++;
    }
    return length;
}

static bool says_nothing(const char *word) {
    static const char *const fillers[] = {"",     "set", "data",     "dataset", "split", "images",
                                          "imgs", "img", "pictures", "dir",     "out"};
    bool found = kind_of(*word) == DIGIT;
    for (size_t i = 0; i < COUNT_OF(fillers); i++) {
        found = found || strcasecmp(word, fillers[i]) == 0;
    }
    return found;
}

/* Also where a filler is joined to it, as in "trainset". -1 for any other word. */
static int find_role_word(const char *word) {
    for (int i = 0; i < (int)COUNT_OF(role_words); i++) {
        size_t length = strlen(role_words[i].word);
        if (strncasecmp(word, role_words[i].word, length) == 0 && says_nothing(word + length)) {
            return i;
        }
    }
    return -1;
}

part_name part_name_read(const char *name, size_t length) {
    if (length == strlen("t10k") && strncasecmp(name, "t10k", length) == 0) {
        return (part_name){ROLE_VALIDATION, -1, true, true};
    }
    part_name result = {.plain = true};
    for (size_t at = 0, size = 0; at < length; at += size) {
        size = word_length(name + at, length - at);
        phrase word = phrase_format("%.*s", (int)size, name + at);
        int found = find_role_word(word.text);
        if (found >= 0 && result.role != ROLE_NONE &&
            (result.role == ROLE_TRAINING) != (role_words[found].role == ROLE_TRAINING)) {
            return (part_name){ROLE_NONE};
        }
        if (found >= 0) {
            result.role = role_words[found].role;
            result.spelling = found;
            result.exact = strlen(role_words[found].word) == length;
        } else if (kind_of(name[at]) != SEPARATOR) {
            result.plain = result.plain && says_nothing(word.text);
            result.rest = phrase_format("%s%s", result.rest.text, word.text);
        }
    }
    return result;
}

int part_name_compare(const part_name *a, const part_name *b, const part_name *training) {
    const char *rest = training ? training->rest.text : "";
    const int differences[] = {
        (strcasecmp(b->rest.text, rest) == 0) - (strcasecmp(a->rest.text, rest) == 0),
        b->exact - a->exact, (int)a->role - (int)b->role, a->spelling - b->spelling};
    size_t first = 0;
    while (first + 1 < COUNT_OF(differences) && differences[first] == 0) {
        first++;
    }
    return differences[first];
}

size_t part_name_idx_prefix(const char *name) {
    /* Some unpackers turn the dash before "idx" into a dot. */
    static const char *const contents[] = {"-images-idx3-ubyte", "-images.idx3-ubyte",
                                           "-labels-idx1-ubyte", "-labels.idx1-ubyte"};
    for (size_t i = 0; i < COUNT_OF(contents); i++) {
        const char *at = strstr(name, contents[i]);
        const char *after = at ? at + strlen(contents[i]) : NULL;
        if (after && (!*after || strcmp(after, ".gz") == 0)) {
            return (size_t)(at - name);
        }
    }
    return 0;
}

bool part_name_is_picture(const char *path, bool as_release_1) {
    static const char *const first_endings[] = {".jpg", ".jpeg", ".jpe", ".jfif", ".png"};
    bool found = !as_release_1 && picture_has_ending(path);
    for (size_t i = 0; as_release_1 && i < COUNT_OF(first_endings); i++) {
        found = found || name_has_ending(path, first_endings[i]);
    }
    return found;
}

/* The caller frees it. NULL for a name that is not UTF-8, which then stands for itself. */
static char *composed(const char *name) {
    return (char *)utf8proc_NFC((const utf8proc_uint8_t *)name);
}

yk_status class_index_add(json_t *index, const char *name, int label, yk_failure *failure) {
    char *key = composed(name);
    int result = json_object_set_new_nocheck(index, key ? key : name, json_integer(label));
    free(key);
    return result == 0 ? YK_OK : FAIL_HOST_MEMORY(failure);
}

int class_index_find(const json_t *index, const char *name) {
    char *key = composed(name);
    const json_t *label = json_object_get(index, key ? key : name);
    free(key);
    return label ? (int)json_integer_value(label) : -1;
}
