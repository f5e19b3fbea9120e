/* Reading a part of a data set without a device. */
#ifndef YOKE_TESTS_DATA_PARTS_H
#define YOKE_TESTS_DATA_PARTS_H

#include "data/source.h"

/* Writes a red picture at each of the paths in the folder. */
#define PUT(folder, ...) put_pictures(folder, (const char *[]){__VA_ARGS__, NULL})
void put_pictures(const char *folder, const char *const *paths);

/* The caller closes the source. */
data_source open_source(const char *path, yk_dataset_options options);

/* Opening must fail with YK_ERROR_INPUT, and the message must hold the words. */
yk_failure assert_source_refused(const char *path, yk_dataset_options options, const char *words);

/* Checks words such as "val/ a,b: 011", which are the part's name, its classes and its labels. */
void assert_part(const char *path, yk_dataset_options options, const char *expected);

/* Adds a line to the `text` that is its first argument. */
void keep_notice(void *notices, const char *message);

#endif
