/* The picture files that tests/reference/make_pictures.py packed. */
#ifndef YOKE_TESTS_PICTURES_H
#define YOKE_TESTS_PICTURES_H

#include "support/scratch.h"

/* Writes the file `name` to `path` in the folder, and makes the folders on the way. */
scratch_name put_picture(const char *folder, const char *path, const char *name);

#endif
