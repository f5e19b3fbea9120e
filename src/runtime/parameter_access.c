/* Reading and writing parameters between steps. */
#include "base/shape.h"
#include "runtime/context.h"
#include "runtime/loading.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static yk_status find_to_read(yk_context *yk, const char *name, parameter **p) {
    TRY(context_between_steps(yk, "reading a parameter"));
    *p = name ? parameter_find(&yk->parameters, name) : NULL;
    return *p ? YK_OK
              : FAIL(&yk->error, YK_ERROR_ARGUMENT,
                     "yk_parameter_read: there is no parameter \"%s\"", name ? name : "");
}

yk_status loading_read(yk_context *yk, const char *name, int64_t first, int64_t count, void *data) {
    parameter *p;
    TRY(find_to_read(yk, name, &p));
    return stored_read_wide(yk->manager, &p->value, first, count, data, &yk->error);
}

yk_status yk_parameter_read(yk_context *yk, const char *name, void *data, size_t bytes) {
    parameter *p;
    TRY(find_to_read(yk, name, &p));
    uint64_t needed = (uint64_t)shape_elements(p->info.shape) * dtype_size(p->info.type);
    if (!data || bytes != needed) {
        return FAIL(&yk->error, YK_ERROR_ARGUMENT, "%s: \"%s\" %s has %" PRIu64 " bytes, not %zu",
                    __func__, name, shape_phrase(p->info.shape).text, needed, data ? bytes : 0);
    }
    return stored_read_wide(yk->manager, &p->value, 0, shape_elements(p->info.shape), data,
                            &yk->error);
}

static yk_status check_settable(yk_context *yk, const char *source, const char *name, yk_dtype type,
                                yk_shape shape) {
    TRY(context_between_steps(yk, "loading weights"));
    yk_status refusal = source ? YK_ERROR_INPUT : YK_ERROR_ARGUMENT;
    const char *origin = source ? source : "yk_parameter_write";
    if (!name || !*name || strlen(name) + 1 >= GRAPH_MAX_NAME) {
        return FAIL(&yk->error, refusal, "%s: a name must have from 1 to %d bytes", origin,
                    GRAPH_MAX_NAME - 2);
    }
    if (!shape_valid(shape) || (type != YK_F32 && type != YK_I32)) {
        return FAIL(&yk->error, refusal,
                    "%s: \"%s\" %s must be f32 or i32, with up to %d axes that are not empty",
                    origin, name, shape_phrase(shape).text, YK_MAX_RANK);
    }
    const parameter *p = parameter_find(&yk->parameters, name);
    if (p && (p->info.type != type || !shape_equal(p->info.shape, shape))) {
        return FAIL(&yk->error, refusal, "%s: \"%s\" is %s %s there, but %s %s in the model",
                    origin, name, dtype_name(type), shape_phrase(shape).text,
                    dtype_name(p->info.type), shape_phrase(p->info.shape).text);
    }
    return YK_OK;
}

static wide_source source_of(const loading_value *v) {
    return (wide_source){v->fill, v->user, v->source ? v->source : "yk_parameter_write", v->name,
                         v->source ? YK_ERROR_INPUT : YK_ERROR_ARGUMENT};
}

static yk_status check_elements(yk_context *yk, const loading_value *v) {
    yk_dtype held = storage_dtype(v->storage, v->type);
    wide_source source = source_of(v);
    return stored_check_wide(&(stored){v->shape, held, .narrowed = held != v->type}, &source,
                             &yk->error);
}

yk_status loading_reserve(yk_context *yk, const loading_value *v) {
    TRY(check_settable(yk, v->source, v->name, v->type, v->shape));
    parameter *p = parameter_find(&yk->parameters, v->name);
    if (p) {
        TRY(v->fill ? check_elements(yk, v) : YK_OK);
        return v->storage == p->info.storage ? stored_prepare(yk->manager, &p->value, &yk->error)
                                             : YK_OK;
    }
    TRY(context_add_parameter(yk, v->name, v->type, v->storage, v->shape, &p, &yk->error));
    yk_status status = stored_allocate(yk->manager, &p->value, LIFETIME_LASTING, &yk->error);
    if (status != YK_OK) {
        parameters_truncate(&yk->parameters, yk->manager, yk->parameters.all.count - 1);
    }
    return status;
}

void loading_truncate(yk_context *yk, size_t count) {
    parameters_truncate(&yk->parameters, yk->manager, (int)count);
}

yk_status loading_write(yk_context *yk, const loading_value *v) {
    parameter *p = parameter_find(&yk->parameters, v->name);
    wide_source source = source_of(v);
    p->is_base = false;
    TRY(v->storage == p->info.storage
            ? stored_write_wide(yk->manager, &p->value, &source, &yk->error)
            : parameter_change_storage(&yk->parameters, yk->manager, &yk->machine, p, v->storage,
                                       &source, &yk->error));
    free((char *)p->info.source);
    p->info.source = v->source ? strdup(v->source) : NULL;
    yk->unused_to_report |= v->source != NULL;
    return YK_OK;
}

yk_status loading_require(yk_context *yk, const char *source, const char *scope, const char *filter,
                          const char *reason) {
    return loaded_files_require(&yk->loaded, source, scope, filter, reason)
               ? YK_OK
               : FAIL_HOST_MEMORY(&yk->error);
}

yk_status loading_add_name(yk_context *yk, const char *name, const char *second) {
    parameter *p = parameter_find(&yk->parameters, name);
    return parameter_add_name(&yk->parameters, p, second) ? YK_OK : FAIL_HOST_MEMORY(&yk->error);
}

yk_status loading_expect_use(yk_context *yk, const char *source, const name_list *names) {
    return loaded_files_expect_use(&yk->loaded, &yk->parameters, source, names)
               ? YK_OK
               : FAIL_HOST_MEMORY(&yk->error);
}

yk_status yk_parameter_write(yk_context *yk, const char *name, const void *data, yk_dtype type,
                             yk_shape shape) {
    TRY(context_between_steps(yk, __func__));
    if (!data) {
        return FAIL(&yk->error, YK_ERROR_ARGUMENT, "%s: the data is NULL", __func__);
    }
    yk_storage how = storage_of_name(yk, name ? name : "", type, shape);
    const loading_value v = {NULL, name, type, shape, how, stored_copy_piece, (void *)data};
    size_t before = yk_parameter_count(yk);
    TRY(loading_reserve(yk, &v));
    yk_status status = loading_write(yk, &v);
    if (status != YK_OK) {
        loading_truncate(yk, before);
    }
    return status;
}

yk_status yk_parameter_free(yk_context *yk, const char *name) {
    TRY(context_between_steps(yk, __func__));
    parameter *p = name ? parameter_find(&yk->parameters, name) : NULL;
    if (!p) {
        return FAIL(&yk->error, YK_ERROR_ARGUMENT, "%s: there is no parameter \"%s\"", __func__,
                    name ? name : "");
    }
    parameters_remove(&yk->parameters, yk->manager, p);
    return YK_OK;
}

yk_status yk_replicas_check(yk_context *yk) {
    TRY(yk_wait(yk));
    for (int i = 0; i < yk->parameters.all.count; i++) {
        parameter *p = parameter_at(&yk->parameters, i);
        int device;
        TRY(stored_find_difference(yk->manager, &p->value, &device, &yk->error));
        if (device >= 0) {
            return FAIL(&yk->error, YK_ERROR_DEVICE,
                        "device %d (%s) disagrees with another on \"%s\"", device,
                        yk_device_at(yk, (size_t)device)->id, p->info.name);
        }
    }
    return YK_OK;
}
