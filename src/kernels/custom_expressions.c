#include "kernels/custom_expressions.h"

#include "base/numbers.h"

#include <string.h>

static const char *const type_names[] = {"int", "float"};

/* In a form, $0 and $1 are the operands. One without a form for integers converts them. */
typedef struct operation {
    const char *spelling;
    int level; /* a sign's precedence, or how many arguments a function takes */
    const char *on_floats;
    const char *on_ints;
    bool gives_truth;
} operation;

#define TEST(spelling, level, form) \
    { spelling, level, form " ? 1 : 0", form " ? 1 : 0", true }

static const operation signs[] = {
    TEST("||", 1, "!($0 == 0) || !($1 == 0)"),
    TEST("&&", 2, "!($0 == 0) && !($1 == 0)"),
    TEST("==", 3, "$0 == $1"),
    TEST("!=", 3, "!($0 == $1)"),
    TEST("<", 4, "$0 < $1"),
    TEST("<=", 4, "$0 <= $1"),
    TEST(">", 4, "$0 > $1"),
    TEST(">=", 4, "$0 >= $1"),
    {"+", 5, "$0 + $1", "int_add($0, $1)"},
    {"-", 5, "$0 - $1", "int_subtract($0, $1)"},
    {"*", 6, "$0 * $1", "int_multiply($0, $1)"},
    {"/", 6, "$0 / $1", "int_divide($0, $1)"},
    {"%", 6, NULL, "int_remainder($0, $1)"},
    {NULL},
};

static const operation prefixes[] = {
    {"+", 1, "$0", "$0"},
    {"-", 1, "-$0", "int_subtract(0, $0)"},
    TEST("!", 1, "$0 == 0"),
    {NULL},
};

static const operation functions[] = {
    {"abs", 1, "fabs($0)", "int_abs($0)"},
    {"min", 2, "$0 < $1 || is_nan($0) ? $0 : $1", "min($0, $1)"},
    {"max", 2, "$0 > $1 || is_nan($0) ? $0 : $1", "max($0, $1)"},
    {"floor", 1, "floor($0)"},
    {"ceil", 1, "ceil($0)"},
    {"sqrt", 1, "sqrt($0)"},
    {"exp", 1, "exp($0)"},
    {"log", 1, "logarithm($0)"},
    {"pow", 2, "power($0, $1)"},
    {"sin", 1, "sine($0, 0)"},
    {"cos", 1, "sine($0, 1)"},
    {"tanh", 1, "hyperbolic_tangent($0)"},
    {"erf", 1, "error_function($0)"},
    {NULL},
};

static const operation *find_operation(const operation *table, token name) {
    while (table->spelling && !token_is(name, table->spelling)) {
        table++;
    }
    return table->spelling ? table : NULL;
}

/* Starts the statement that gives a new value. */
static value declare(translator *t, value_type type) {
    text_add(t->out, "%s v%d = ", type_names[type], t->value_count);
    return (value){t->value_count++, type};
}

value translator_evaluate(translator *t, value_type type, const char *form, const value *operands) {
    value result = declare(t, type);
    for (; *form; form++) {
        if (*form == '$') {
            text_add(t->out, "v%d", operands[*++form - '0'].number);
        } else {
            text_add(t->out, "%c", *form);
        }
    }
    text_add(t->out, "; ");
    return result;
}

value translator_convert(translator *t, value v, value_type type) {
    return v.type == type
               ? v
               : translator_evaluate(t, type, type == INT ? "int_of($0)" : "TO_FLOAT($0)", &v);
}

static value apply(translator *t, const operation *o, int line, value a, value b) {
    value_type type = a.type == INT && b.type == INT && o->on_ints ? INT : FLOAT;
    if (type == FLOAT && !o->on_floats) {
        scanner_fail(&t->in, line, "`%s` takes ints", o->spelling);
        return a;
    }
    value operands[2];
    operands[0] = translator_convert(t, a, type);
    operands[1] = translator_convert(t, b, type);
    return translator_evaluate(t, o->gives_truth ? INT : type,
                               type == INT ? o->on_ints : o->on_floats, operands);
}

value translator_combine(translator *t, token sign, value a, value b) {
    return apply(t, find_operation(signs, sign), sign.line, a, b);
}

void translator_descend(translator *t) {
    if (++t->nesting > MAX_NESTING) {
        scanner_fail(&t->in, t->in.current.line, "the nesting is deeper than %d", MAX_NESTING);
    }
}

variable *translator_find_variable(translator *t, token name, int first) {
    for (int i = t->variable_count - 1; i >= first; i--) {
        token known = t->variables[i].name;
        if (known.length == name.length &&
            memcmp(known.start, name.start, (size_t)name.length) == 0) {
            return &t->variables[i];
        }
    }
    return NULL;
}

variable *translator_use_variable(translator *t, token name) {
    variable *found = translator_find_variable(t, name, 0);
    if (!found) {
        scanner_fail(&t->in, name.line, "`%.*s` is not a variable, nor part of the language",
                     MIN(name.length, 40), name.start);
    }
    return found;
}

/* A written-out number that picks one of `count` inputs or axes. */
static int parse_choice(translator *t, const char *what, int count) {
    if (t->in.current.kind != TOKEN_INT) {
        scanner_fail_expecting(&t->in, phrase_format("the number of an %s", what).text);
    }
    token number = scanner_take(&t->in);
    if (number.value >= count) {
        scanner_fail(&t->in, number.line, "there is no %s %d; the axes declare %d, counted from 0",
                     what, number.value, count);
        return 0;
    }
    return number.value;
}

static void add_positions(translator *t, const value *position, int count) {
    for (int axis = 0; axis < count; axis++) {
        text_add(t->out, "%sv%d", axis ? ", " : "", position[axis].number);
    }
    text_add(t->out, "%s); ", count == 0 ? "0" : "");
}

/* With the type INT, this is a load with its cast, which takes an i32 element without rounding. */
static value parse_load(translator *t, int line, value_type type) {
    int input = parse_choice(t, "input", t->signature->input_count);
    int rank = t->signature->ranks[input];
    value position[YK_MAX_RANK] = {{0}};
    int count = 0;
    bool integers = true;
    for (; count < rank && scanner_accept(&t->in, ","); count++) {
        position[count] = translator_parse_expression(t);
        integers &= position[count].type == INT;
    }
    if (count < rank || !integers || token_is(t->in.current, ",")) {
        scanner_fail(&t->in, line, "load of input %d takes an int for each of its %d axes", input,
                     rank);
    }
    value loaded = declare(t, FLOAT);
    text_add(t->out, "READ_INPUT%d(", input);
    add_positions(t, position, count);
    if (type == FLOAT) {
        return loaded;
    }
    value exact = declare(t, INT);
    text_add(t->out, "INT_OF_INPUT%d(v%d, ", input, loaded.number);
    add_positions(t, position, count);
    return exact;
}

static value parse_arguments(translator *t, token name) {
    const custom_signature *s = t->signature;
    if (token_is(name, "load")) {
        return parse_load(t, name.line, FLOAT);
    }
    if (token_is(name, "at") || token_is(name, "result_extent")) {
        int axis = parse_choice(t, "axis", s->ranks[s->input_count]);
        phrase form =
            phrase_format(token_is(name, "at") ? "at%d" : "TO_INT(RESULT_EXTENT%d)", axis);
        return translator_evaluate(t, INT, form.text, NULL);
    }
    if (token_is(name, "extent")) {
        int input = parse_choice(t, "input", s->input_count);
        scanner_expect(&t->in, ",");
        int axis = parse_choice(t, "axis", s->ranks[input]);
        return translator_evaluate(
            t, INT, phrase_format("TO_INT(INPUT%d_EXTENT%d)", input, axis).text, NULL);
    }
    const operation *function = find_operation(functions, name);
    if (!function) {
        scanner_fail(&t->in, name.line, "there is no function `%.*s`", MIN(name.length, 40),
                     name.start);
        return (value){0};
    }
    value first = translator_parse_expression(t);
    value second = first;
    if (function->level == 2) {
        scanner_expect(&t->in, ",");
        second = translator_parse_expression(t);
    }
    return apply(t, function, name.line, first, second);
}

static value parse_name(translator *t) {
    token name = scanner_take(&t->in);
    if (scanner_accept(&t->in, "(")) {
        value result = parse_arguments(t, name);
        scanner_expect(&t->in, ")");
        return result;
    }
    const variable *v = translator_use_variable(t, name);
    return v ? v->value : (value){0};
}

static value parse_number(translator *t) {
    token number = scanner_take(&t->in);
    value v = declare(t, number.kind == TOKEN_INT ? INT : FLOAT);
    text_add(t->out, "%.*s%s; ", number.length, number.start, v.type == FLOAT ? "f" : "");
    return v;
}

bool translator_accept_type(translator *t, value_type *type) {
    *type = token_is(t->in.current, "int") ? INT : FLOAT;
    return scanner_accept(&t->in, type_names[*type]);
}

static value parse_operand(translator *t);

static value parse_int_load(translator *t) {
    int line = scanner_take(&t->in).line;
    scanner_expect(&t->in, "(");
    value loaded = parse_load(t, line, INT);
    scanner_expect(&t->in, ")");
    return loaded;
}

/* After a bracket: a cast, or an expression. */
static value parse_bracketed(translator *t) {
    value_type type;
    if (translator_accept_type(t, &type)) {
        scanner_expect(&t->in, ")");
        return type == INT && token_is(t->in.current, "load")
                   ? parse_int_load(t)
                   : translator_convert(t, parse_operand(t), type);
    }
    value inner = translator_parse_expression(t);
    scanner_expect(&t->in, ")");
    return inner;
}

static value parse_operand(translator *t) {
    translator_descend(t);
    token first = t->in.current;
    const operation *prefix = find_operation(prefixes, first);
    value v = {0};
    if (prefix) {
        scanner_take(&t->in);
        v = parse_operand(t);
        v = apply(t, prefix, first.line, v, v);
    } else if (scanner_accept(&t->in, "(")) {
        v = parse_bracketed(t);
    } else if (first.kind == TOKEN_NAME) {
        v = parse_name(t);
    } else if (first.kind == TOKEN_INT || first.kind == TOKEN_FLOAT) {
        v = parse_number(t);
    } else {
        scanner_fail_expecting(&t->in, "a value");
    }
    t->nesting--;
    return v;
}

static value parse_signs(translator *t, int lowest_level) {
    value left = parse_operand(t);
    for (;;) {
        const operation *sign = find_operation(signs, t->in.current);
        if (!sign || sign->level < lowest_level) {
            return left;
        }
        int line = scanner_take(&t->in).line;
        left = apply(t, sign, line, left, parse_signs(t, sign->level + 1));
    }
}

value translator_parse_expression(translator *t) {
    value parts[3] = {parse_signs(t, 1)};
    if (!scanner_accept(&t->in, "?")) {
        return parts[0];
    }
    translator_descend(t);
    parts[1] = translator_parse_expression(t);
    scanner_expect(&t->in, ":");
    parts[2] = translator_parse_expression(t);
    t->nesting--;
    value_type type = parts[1].type == INT ? parts[2].type : FLOAT;
    parts[1] = translator_convert(t, parts[1], type);
    parts[2] = translator_convert(t, parts[2], type);
    return translator_evaluate(t, type, "$0 == 0 ? $2 : $1", parts);
}
