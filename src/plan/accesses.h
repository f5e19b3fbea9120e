/* Which bytes a command touches, and whether two commands may run side by side. */
#ifndef YOKE_PLAN_ACCESSES_H
#define YOKE_PLAN_ACCESSES_H

#include "plan/plan.h"

/* The bytes that a command reads or writes. A kernel counts as touching all that it binds. */
typedef struct access {
    span span;
    bool written;
} access;

/* Fills the list, and gives its length. The command's storage numbers count in `storages`. */
int command_accesses(const storage *storages, const command *c, access list[KERNEL_MAX_BINDINGS]);
bool accesses_conflict(const access *a, const access *b);

#endif
