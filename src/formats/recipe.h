/* A recipe as the text of a weight file's metadata, and Yoke's other keys there. */
#ifndef YOKE_FORMATS_RECIPE_H
#define YOKE_FORMATS_RECIPE_H

#include "base/names.h"
#include "base/text.h"

#include <yoke/data.h>

#define RECIPE_KEY "yoke.recipe"
/* The command's sizes of gpt2, whose shapes do not show them all. */
#define MODEL_KEY "yoke.model"
/* Its presence says that a leading "module." in a key is a part of the parameter's name. */
#define EXACT_KEYS_KEY "yoke.exact_keys"

/* `view` points into the rest, so it must not move. */
typedef struct stored_recipe {
    yk_recipe view;
    yk_transform transform;
    name_list class_names;
} stored_recipe;

/* JSON, which the caller frees. NULL for lack of memory, or for a name that is not UTF-8. */
char *recipe_encode(const yk_recipe *recipe);

/* NULL gives an empty recipe. Free `class_names` after a failure too. `path` is for messages. */
yk_status recipe_decode(const char *json, const char *path, stored_recipe *recipe,
                        yk_failure *failure);

/* Whether a recipe can hold this class name. */
bool recipe_takes_name(const char *name);

/* What is out of range in a transform; empty if nothing is. */
phrase recipe_transform_fault(const yk_transform *t);

#endif
