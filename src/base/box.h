/* Rectangular parts of a tensor. */
#ifndef YOKE_BASE_BOX_H
#define YOKE_BASE_BOX_H

#include <yoke/types.h>

typedef struct box {
    int64_t rank;
    int64_t start[YK_MAX_RANK];
    int64_t extent[YK_MAX_RANK];
} box;

/* A place to split a box: the second half starts at `position`. */
typedef struct cut {
    int axis;
    int64_t position;
} cut;

box box_whole(yk_shape shape);
int64_t box_elements(const box *b);
int64_t box_end(const box *b, int axis);
bool box_contains(const box *outer, const box *inner);
void box_split(const box *b, cut at, box *first, box *second);

/* Finds a face of `other` that runs through `b`. False if they are apart, or `other` contains `b`.
 */
bool box_find_face(const box *b, const box *other, cut *found);

/* Near the middle of an axis of extent 2 or more, leaving the first half a whole number of vectors.
 */
cut box_middle(const box *b, int axis);

/* The first axis with an extent above 1, other than `skipped`; or -1. */
int box_outer_axis(const box *b, int skipped);

/* The row-major position of the box's first element in a tensor. */
int64_t box_first_element(const box *b, yk_shape shape);

/* Copy between a row-major tensor and the dense elements of a box of it. */
void box_pack(void *dense, const void *tensor, yk_shape shape, const box *b, size_t element_size);
void box_unpack(void *tensor, const void *dense, yk_shape shape, const box *b, size_t element_size);

#endif
