#include "kernels/builder.h"

#include "base/numbers.h"
#include "base/shape.h"
#include "kernels/sources.h"

#include <string.h>

void builder_begin(builder *b, const kernel_target *target) {
    *b = (builder){.target = target, .argument_count = 1, .max_bindings = KERNEL_USUAL_BINDINGS};
}

phrase builder_pass(builder *b, uint32_t value) {
    if (b->argument_count == KERNEL_MAX_ARGUMENTS) {
        return phrase_format("%uu", value);
    }
    b->launch.arguments[b->argument_count] = value;
    return phrase_format("ARGUMENT(%d)", b->argument_count++);
}

/* Division by multiplication with a rounded-up reciprocal (Granlund and Montgomery, 1994). */
phrase builder_quotient(builder *b, const char *dividend, uint32_t divisor) {
    uint32_t shift = 0;
    while (UINT64_C(1) << shift < divisor) {
        shift++;
    }
    uint64_t reciprocal = (((UINT64_C(1) << shift) - divisor) << 32) / divisor + 1;
    phrase first = builder_pass(b, (uint32_t)reciprocal);
    phrase second = builder_pass(b, shift);
    return phrase_format("quotient(%s, %s, %s)", dividend, first.text, second.text);
}

phrase builder_bind(builder *b, int storage, bool written) {
    launch *l = &b->launch;
    int binding = 0;
    while (binding < l->binding_count && l->storages[binding] != storage) {
        binding++;
    }
    if (binding == b->max_bindings) {
        b->refused = true;
        binding = 0;
    } else if (binding == l->binding_count) {
        l->storages[l->binding_count++] = storage;
    }
    l->written[binding] |= written;
    return phrase_format("b%d", binding);
}

const char *builder_type_suffix(builder *b, yk_dtype type) {
    static const char *const names[] = {
        [YK_F32] = "F32", [YK_I32] = "I32", [YK_BF16] = "BF16", [YK_F16] = "F16", [YK_U8] = "U8"};
    if (type == DTYPE_NF4) {
        builder_provide_for(b, "nf4_level");
        return "NF4";
    }
    b->halves |= dtype_is_half(type);
    b->bytes |= type == VIEW_SIGNS || type == YK_U8;
    return type == VIEW_SIGNS ? "SIGNS" : names[type];
}

void builder_constant(builder *b, const char *name, uint32_t value) {
    text_add(&b->defines, "#define %s %uu\n", name, value);
}

void builder_switch(builder *b, const char *name, int value) {
    text_add(&b->defines, "#define %s %d\n", name, value);
}

void builder_argument(builder *b, const char *name, uint32_t value) {
    text_add(&b->defines, "#define %s %s\n", name, builder_pass(b, value).text);
}

void builder_stride(builder *b, const char *name, uint32_t value) {
    (value <= 1 ? builder_constant : builder_argument)(b, name, value);
}

void builder_divisor(builder *b, const char *name, uint32_t value) {
    builder_argument(b, name, value);
    text_add(&b->defines, "#define DIVIDE_%s(n) %s\n", name, builder_quotient(b, "n", value).text);
}

void builder_input(builder *b, const char *name, const view *input, bool aligned) {
    phrase buffer = builder_bind(b, input->storage, false);
    const char *type = builder_type_suffix(b, input->type);
    text *out = &b->defines;
    text_add(out, "#define BUFFER_%s %s\n", name, buffer.text);
    builder_argument(b, phrase_format("OFFSET_%s", name).text, input->offset);
    text_add(out, "#define load_%s(i) TO_FLOAT(LOAD_%s(%s, OFFSET_%s + (i)))\n", name, type,
             buffer.text, name);
    if (aligned && input->type != YK_I32) {
        text_add(out, "#define load4_%s(i) LOAD4_%s(%s, OFFSET_%s + (i))\n", name, type,
                 buffer.text, name);
    } else {
        text_add(out,
                 "#define load4_%s(i) FLOAT4(load_%s(i), load_%s((i) + 1u), load_%s((i) + 2u), "
                 "load_%s((i) + 3u))\n",
                 name, name, name, name, name);
    }
}

static void add_shader(text *out, const char *name) {
    const shader_source *source = shader_sources;
    while (source->name && strcmp(source->name, name) != 0) {
        source++;
    }
    if (source->name) {
        text_add(out, "%s", (const char *)source->text);
    } else {
        text_add(out, "#error there is no shader %s\n", name);
    }
}

void builder_include(builder *b, const char *shader) {
    add_shader(&b->functions, shader);
}

/* The files of shaders/functions. The name of each function starts with the name of its file. */
static const struct {
    const char *shader;
    const char *prefix;
} libraries[] = {{"angle", "angle_"},
                 {"integer", "integer_"},
                 {"logexp", "logexp_"},
                 {"rounding", "rounding_"},
                 {"nf4", "nf4_"}};

void builder_provide_for(builder *b, const char *formula) {
    for (size_t i = 0; i < COUNT_OF(libraries); i++) {
        b->libraries |= strstr(formula, libraries[i].prefix) ? 1U << i : 0;
    }
}

bool builder_end(builder *b, const char *shader, uint32_t group_size, uint32_t group_count,
                 launch *result) {
    bool glsl = b->target->language == KERNEL_GLSL;
    text source = {0};
    text_add(&source, "%s#define GROUP_SIZE %uu\n#define BINDINGS(each)",
             glsl ? "#version 450\n" : "", group_size);
    for (int i = 0; i < b->launch.binding_count; i++) {
        text_add(&source, " each(%d, b%d, %s)", i, i, b->launch.written[i] ? "WRITTEN" : "READ");
    }
    text_add(&source,
             "\n#define BYTE_STORAGE %d\n#define HALF_STORAGE %d\n#define HALF_ROUNDING %d\n",
             b->bytes && b->target->byte_storage, b->halves && b->target->half_storage,
             b->halves && b->target->half_rounding);
    if (b->target->preserve_mode && b->target->detects_overflow) {
        text_add(&source, "#define PRESERVE_MODE\n");
    }
    add_shader(&source, glsl ? "prelude_glsl" : "prelude_opencl");
    add_shader(&source, "common");
    for (size_t i = 0; i < COUNT_OF(libraries); i++) {
        if (b->libraries >> i & 1) {
            add_shader(&source, libraries[i].shader);
        }
    }
    text_add(&source, "%s%s", text_string(&b->defines), text_string(&b->functions));
    add_shader(&source, shader);

    bool built = !(source.failed || b->defines.failed || b->functions.failed || b->refused);
    text_free(&b->defines);
    text_free(&b->functions);
    if (!built) {
        text_free(&source);
    }
    *result = b->launch;
    result->name = shader;
    result->source = source.data;
    result->group_size = group_size;
    result->group_count = group_count;
    return built;
}
