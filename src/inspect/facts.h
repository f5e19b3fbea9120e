/* An explanation: first the facts of a plan as JSON, then text from those. docs/command.md lists
 * the fields. The plan is that of the program that was last extracted. */
#ifndef YOKE_INSPECT_FACTS_H
#define YOKE_INSPECT_FACTS_H

#include "formats/json.h"
#include "runtime/parts.h"

/* Each gives an array, or NULL for lack of memory. */
json_t *facts_of_devices(const yk_context *yk, const plan *p);
json_t *facts_of_values(const yk_context *yk, const plan *p);
json_t *facts_of_parameters(const yk_context *yk);
json_t *facts_of_reductions(const plan *p);

/* Takes the item's reference. If either is NULL or it fails, frees both and gives NULL. */
json_t *facts_append(json_t *array, json_t *item);

/* prose.c */
void facts_describe(const json_t *facts, bool everything, text *out);

#endif
