/* The parts of a context that the folders above the runtime work on. The recorded graph is another
 * such part: see graph_of. Each part lives as long as the context does. */
#ifndef YOKE_RUNTIME_PARTS_H
#define YOKE_RUNTIME_PARTS_H

#include "executor/manager.h"
#include "graph/handles.h"
#include "runtime/reporting.h"
#include "state/parameters.h"

/* The parameters themselves may be changed. */
const parameter_table *context_parameters(const yk_context *yk);

/* As parameter_create, in the place that suits the parameter's name and size. */
yk_status context_add_parameter(yk_context *yk, const char *full_name, yk_dtype type,
                                yk_storage how, yk_shape shape, parameter **result,
                                yk_failure *failure);

manager *context_manager(const yk_context *yk);

/* The devices that this rank found, with those that it chose. */
const yk_device_list *context_device_list(const yk_context *yk);

/* The devices of all ranks, as the planner sees them. */
const machine *context_machine(const yk_context *yk);

/* Gives the machine for a change, such as forcing a kernel variant. This drops the cached plans, so
 * make the change before the next step or read runs. */
machine *context_alter_machine(yk_context *yk);

/* The program that was last extracted from the graph, after its rewriting and placement. */
const program *context_program(const yk_context *yk);

/* Zeroed memory that is freed with the context, or NULL. */
void *context_allocate(yk_context *yk, size_t bytes);

#endif
