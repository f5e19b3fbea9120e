#include "runtime/parts.h"

#include "runtime/context.h"

#include <stdlib.h>

const parameter_table *context_parameters(const yk_context *yk) {
    return &yk->parameters;
}

manager *context_manager(const yk_context *yk) {
    return yk->manager;
}

const yk_device_list *context_device_list(const yk_context *yk) {
    return yk->device_list;
}

const machine *context_machine(const yk_context *yk) {
    return &yk->machine;
}

machine *context_alter_machine(yk_context *yk) {
    execute_forget_plans(yk);
    return &yk->machine;
}

const program *context_program(const yk_context *yk) {
    return &yk->executor.program;
}

void *context_allocate(yk_context *yk, size_t bytes) {
    void *made = calloc(1, bytes);
    if (!made || !LIST_TRY_ADD(yk->owned, made)) {
        free(made);
        return NULL;
    }
    return made;
}
