#include "base/arena.h"

#include "base/numbers.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define PAGE_BYTES (64 * KIB)

typedef struct arena_page {
    struct arena_page *next;
    size_t used;
    size_t size;
    max_align_t data[];
} arena_page;

void *arena_allocate(arena *a, size_t count, size_t size) {
    if (size && count > SIZE_MAX / 2 / size) {
        longjmp(*a->escape, 1);
    }
    size_t bytes = ROUND_UP(count * size, sizeof(max_align_t));
    arena_page *page = a->pages;
    if (!page || bytes > page->size - page->used) {
        size_t page_size = MAX(bytes, PAGE_BYTES);
        page = calloc(1, sizeof *page + page_size);
        if (!page) {
            longjmp(*a->escape, 1);
        }
        page->next = a->pages;
        page->size = page_size;
        a->pages = page;
    }
    page->used += bytes;
    return (char *)page->data + page->used - bytes;
}

void arena_free(arena *a) {
    while (a->pages) {
        arena_page *next = a->pages->next;
        free(a->pages);
        a->pages = next;
    }
}

bool list_reserve(arena *a, void *items, int *capacity, int count, size_t size) {
    if (count <= *capacity) {
        return true;
    }
    size_t wanted = count <= INT_MAX / 2 ? 2 * (size_t)count : SIZE_MAX;
    void *grown = a ? arena_allocate(a, wanted, size) : calloc(wanted, size);
    if (!grown) {
        return false;
    }
    void *old;
    memcpy(&old, items, sizeof old);
    if (old) {
        memcpy(grown, old, (size_t)*capacity * size);
    }
    if (!a) {
        free(old);
    }
    memcpy(items, &grown, sizeof grown);
    *capacity = (int)wanted;
    return true;
}
