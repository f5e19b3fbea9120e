/* Work that follows a split parameter. The devices divide it along the parameter's rows instead of
 * the batch, and so everything that keeps that axis, until a sum removes it. */
#ifndef YOKE_PLAN_DIVISION_H
#define YOKE_PLAN_DIVISION_H

#include "plan/program.h"

/* The first three have an entry for each node, which is -1 if the node is not divided. */
typedef struct division {
    int *axis;
    int *loop;
    int *wish;  /* of a stored leaf that is whole: the axis on which divided work meets it */
    int *bulky; /* division_spread's own: a bit for each axis that holds data of the batch */
} division;

/* Completes a division in which only the axes of stored leaves are set. */
void division_spread(const program *p, const division *d);

/* The bytes of activations that a spread division makes every device send or receive. */
double division_traffic(const program *p, const division *d);

#endif
