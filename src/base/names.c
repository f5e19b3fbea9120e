#include "base/names.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

yk_status names_add(name_list *names, const char *name, yk_failure *failure) {
    char *copy = strdup(name);
    if (copy && LIST_TRY_ADD(*names, copy)) {
        return YK_OK;
    }
    free(copy);
    return FAIL_HOST_MEMORY(failure);
}

void names_free(name_list *names) {
    for (int i = 0; i < names->count; i++) {
        free(names->items[i]);
    }
    free(names->items);
    *names = (name_list){0};
}

int names_compare(const void *left, const void *right) {
    return strcmp(*(char *const *)left, *(char *const *)right);
}

void names_sort(name_list *names) {
    if (names->count > 1) {
        qsort(names->items, (size_t)names->count, sizeof *names->items, names_compare);
    }
}

int names_find(const name_list *names, const char *name) {
    for (int i = 0; i < names->count; i++) {
        if (strcmp(names->items[i], name) == 0) {
            return i;
        }
    }
    return -1;
}

bool name_has_ending(const char *name, const char *ending) {
    size_t length = strlen(name);
    return length >= strlen(ending) && strcasecmp(name + length - strlen(ending), ending) == 0;
}
