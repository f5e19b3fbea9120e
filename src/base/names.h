/* Lists of strings. */
#ifndef YOKE_BASE_NAMES_H
#define YOKE_BASE_NAMES_H

#include "base/arena.h"
#include "base/failure.h"

/* Starts as {0}, and owns its strings. */
typedef LIST(char *) name_list;

/* Appends a copy. Fails only for lack of memory. */
yk_status names_add(name_list *names, const char *name, yk_failure *failure);
void names_free(name_list *names);

/* By bytes, which for UTF-8 is by code points. */
void names_sort(name_list *names);

/* The same order, for qsort on an array of strings. */
int names_compare(const void *left, const void *right);

/* -1 if it is absent. */
int names_find(const name_list *names, const char *name);

/* Whatever the case of its ASCII letters. */
bool name_has_ending(const char *name, const char *ending);

#endif
