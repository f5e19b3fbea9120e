/* Memory that is freed all at once, and growing lists. */
#ifndef YOKE_BASE_ARENA_H
#define YOKE_BASE_ARENA_H

#include <setjmp.h>
#include <stdbool.h>
#include <stddef.h>

/* Lack of memory jumps to `escape`, so that code which only builds data needs no checks. */
typedef struct arena {
    struct arena_page *pages;
    jmp_buf *escape;
} arena;

/* Zeroed. */
void *arena_allocate(arena *a, size_t count, size_t size) __attribute__((returns_nonnull));
void arena_free(arena *a);

#define ARENA_NEW(a, type, count) ((type *)arena_allocate(a, (size_t)(count), sizeof(type)))

/* Starts as {0}. Adding an item may move the others. */
#define LIST(type)    \
    struct {          \
        type *items;  \
        int count;    \
        int capacity; \
    }

/* `items` is the address of a list's pointer. A NULL arena means the heap. */
bool list_reserve(arena *a, void *items, int *capacity, int count, size_t size);

#define LIST_RESERVE(a, list) \
    list_reserve(a, &(list).items, &(list).capacity, (list).count + 1, sizeof((list).items[0]))

/* Appends to a list in an arena. The item must not mention the list. */
#define LIST_ADD(a, list, ...) \
    ((void)LIST_RESERVE(a, list), (void)((list).items[(list).count++] = (__VA_ARGS__)))

/* Appends to a list on the heap, whose owner frees `items`. False for lack of memory. */
#define LIST_TRY_ADD(list, ...) \
    (LIST_RESERVE(NULL, list) && ((list).items[(list).count++] = (__VA_ARGS__), true))

#endif
