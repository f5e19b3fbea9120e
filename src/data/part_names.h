/* What the names of files and folders say about the data in them. */
#ifndef YOKE_DATA_PART_NAMES_H
#define YOKE_DATA_PART_NAMES_H

#include "base/text.h"
#include "formats/json.h"

/* The held-out roles are in the order in which they are preferred. */
typedef enum part_role {
    ROLE_NONE,
    ROLE_TRAINING,
    ROLE_VALIDATION,
    ROLE_EVALUATION,
    ROLE_TEST,
    ROLE_UNLABELLED,
} part_role;

typedef struct part_name {
    part_role role;
    int spelling; /* the place of its word among those of all roles */
    bool exact;   /* it is that word alone */
    bool plain;   /* any other words say nothing, as in "train_data" and "val2017" */
    phrase rest;  /* the other words, which "seg_train" and "seg_test" have in common */
} part_name;

/* Of the first `length` bytes of a name. One that has the words of two roles has no role. */
part_name part_name_read(const char *name, size_t length);

/* Of two held-out parts beside the training part, which may be NULL: negative if `a` is preferred,
 * and 0 if neither is. */
int part_name_compare(const part_name *a, const part_name *b, const part_name *training);

/* The length of "train" in train-images-idx3-ubyte.gz or the like; 0 for any other name. */
size_t part_name_idx_prefix(const char *name);

/* By the ending. Release 1.0 knew only those of JPEG and PNG. */
bool part_name_is_picture(const char *path, bool as_release_1);

/* Class names that look the same are one, whichever Unicode form the file system gave them.
 * `index` is a JSON object. Finding gives -1 for a name that is absent. */
yk_status class_index_add(json_t *index, const char *name, int label, yk_failure *failure);
int class_index_find(const json_t *index, const char *name);

#endif
