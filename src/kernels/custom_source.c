#include "kernels/custom_source.h"

#include "base/numbers.h"
#include "kernels/custom_tokens.h"

#include <string.h>

#define MAX_VARIABLES 256
#define MAX_NESTING 64

typedef enum value_type { INT, FLOAT } value_type;

static const char *const type_names[] = {"int", "float"};

/* It is called v<number> in the shader. */
typedef struct value {
    int number;
    value_type type;
} value;

typedef struct variable {
    token name;
    value value;
    bool constant;
} variable;

typedef struct translator {
    scanner in;
    text *out;
    const custom_signature *signature;
    int value_count;
    variable variables[MAX_VARIABLES];
    int variable_count;
    int block_start; /* the first variable of the innermost block */
    int nesting;
    int open_loops;
    bool has_loops;
} translator;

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

static const char *const keywords[] = {"int", "float",  "const",        "if",     "else",
                                       "for", "while",  "break",        "return", "load",
                                       "at",  "extent", "result_extent"};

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

static value evaluate(translator *t, value_type type, const char *form, const value *operands) {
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

static value convert(translator *t, value v, value_type type) {
    return v.type == type ? v : evaluate(t, type, type == INT ? "int_of($0)" : "TO_FLOAT($0)", &v);
}

static value apply(translator *t, const operation *o, int line, value a, value b) {
    value_type type = a.type == INT && b.type == INT && o->on_ints ? INT : FLOAT;
    if (type == FLOAT && !o->on_floats) {
        scanner_fail(&t->in, line, "`%s` takes ints", o->spelling);
        return a;
    }
    value operands[2];
    operands[0] = convert(t, a, type);
    operands[1] = convert(t, b, type);
    return evaluate(t, o->gives_truth ? INT : type, type == INT ? o->on_ints : o->on_floats,
                    operands);
}

/* Bounds this file's recursion, and a driver's. */
static void descend(translator *t) {
    if (++t->nesting > MAX_NESTING) {
        scanner_fail(&t->in, t->in.current.line, "the nesting is deeper than %d", MAX_NESTING);
    }
}

static variable *find_variable(translator *t, token name, int first) {
    for (int i = t->variable_count - 1; i >= first; i--) {
        token known = t->variables[i].name;
        if (known.length == name.length &&
            memcmp(known.start, name.start, (size_t)name.length) == 0) {
            return &t->variables[i];
        }
    }
    return NULL;
}

static variable *use_variable(translator *t, token name) {
    variable *found = find_variable(t, name, 0);
    if (!found) {
        scanner_fail(&t->in, name.line, "`%.*s` is not a variable, nor part of the language",
                     MIN(name.length, 40), name.start);
    }
    return found;
}

/* Expressions change nothing and cannot fault, so both sides of a choice are simply computed. */
static value parse_expression(translator *t);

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

static value parse_load(translator *t, int line) {
    int input = parse_choice(t, "input", t->signature->input_count);
    int rank = t->signature->ranks[input];
    value position[YK_MAX_RANK] = {{0}};
    int count = 0;
    bool integers = true;
    for (; count < rank && scanner_accept(&t->in, ","); count++) {
        position[count] = parse_expression(t);
        integers &= position[count].type == INT;
    }
    if (count < rank || !integers || token_is(t->in.current, ",")) {
        scanner_fail(&t->in, line, "load of input %d takes an int for each of its %d axes", input,
                     rank);
    }
    value loaded = declare(t, FLOAT);
    text_add(t->out, "READ_INPUT%d(%s", input, rank == 0 ? "0" : "");
    for (int axis = 0; axis < count; axis++) {
        text_add(t->out, "%sv%d", axis ? ", " : "", position[axis].number);
    }
    text_add(t->out, "); ");
    return loaded;
}

static value parse_arguments(translator *t, token name) {
    const custom_signature *s = t->signature;
    if (token_is(name, "load")) {
        return parse_load(t, name.line);
    }
    if (token_is(name, "at") || token_is(name, "result_extent")) {
        int axis = parse_choice(t, "axis", s->ranks[s->input_count]);
        phrase form =
            phrase_format(token_is(name, "at") ? "at%d" : "TO_INT(RESULT_EXTENT%d)", axis);
        return evaluate(t, INT, form.text, NULL);
    }
    if (token_is(name, "extent")) {
        int input = parse_choice(t, "input", s->input_count);
        scanner_expect(&t->in, ",");
        int axis = parse_choice(t, "axis", s->ranks[input]);
        return evaluate(t, INT, phrase_format("TO_INT(INPUT%d_EXTENT%d)", input, axis).text, NULL);
    }
    const operation *function = find_operation(functions, name);
    if (!function) {
        scanner_fail(&t->in, name.line, "there is no function `%.*s`", MIN(name.length, 40),
                     name.start);
        return (value){0};
    }
    value first = parse_expression(t);
    value second = first;
    if (function->level == 2) {
        scanner_expect(&t->in, ",");
        second = parse_expression(t);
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
    const variable *v = use_variable(t, name);
    return v ? v->value : (value){0};
}

static value parse_number(translator *t) {
    token number = scanner_take(&t->in);
    value v = declare(t, number.kind == TOKEN_INT ? INT : FLOAT);
    text_add(t->out, "%.*s%s; ", number.length, number.start, v.type == FLOAT ? "f" : "");
    return v;
}

static bool accept_type(translator *t, value_type *type) {
    *type = token_is(t->in.current, "int") ? INT : FLOAT;
    return scanner_accept(&t->in, type_names[*type]);
}

static value parse_operand(translator *t);

/* After a bracket: a cast, or an expression. */
static value parse_bracketed(translator *t) {
    value_type type;
    if (accept_type(t, &type)) {
        scanner_expect(&t->in, ")");
        return convert(t, parse_operand(t), type);
    }
    value inner = parse_expression(t);
    scanner_expect(&t->in, ")");
    return inner;
}

static value parse_operand(translator *t) {
    descend(t);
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

static value parse_expression(translator *t) {
    value parts[3] = {parse_signs(t, 1)};
    if (!scanner_accept(&t->in, "?")) {
        return parts[0];
    }
    descend(t);
    parts[1] = parse_expression(t);
    scanner_expect(&t->in, ":");
    parts[2] = parse_expression(t);
    t->nesting--;
    value_type type = parts[1].type == INT ? parts[2].type : FLOAT;
    parts[1] = convert(t, parts[1], type);
    parts[2] = convert(t, parts[2], type);
    return evaluate(t, type, "$0 == 0 ? $2 : $1", parts);
}

static bool is_keyword(token name) {
    bool found = false;
    for (size_t i = 0; i < COUNT_OF(keywords); i++) {
        found |= token_is(name, keywords[i]);
    }
    return found;
}

/* Unlike C, it does not round a float silently. */
static value assignable(translator *t, token name, value v, value_type type) {
    if (type == INT && v.type == FLOAT) {
        scanner_fail(&t->in, name.line, "the int `%.*s` gets a float; cast it with (int)",
                     MIN(name.length, 40), name.start);
    }
    return convert(t, v, type);
}

static void parse_variable(translator *t, value_type type, bool constant) {
    if (t->in.current.kind != TOKEN_NAME || is_keyword(t->in.current)) {
        scanner_fail_expecting(&t->in, "the name of a variable");
    }
    token name = scanner_take(&t->in);
    if (!scanner_accept(&t->in, "=")) {
        scanner_fail_expecting(&t->in, "`=` and the variable's first value");
    }
    value first = assignable(t, name, parse_expression(t), type);
    if (find_variable(t, name, t->block_start)) {
        scanner_fail(&t->in, name.line, "`%.*s` is declared twice", MIN(name.length, 40),
                     name.start);
    } else if (t->variable_count == MAX_VARIABLES) {
        scanner_fail(&t->in, name.line, "there are more than %d variables", MAX_VARIABLES);
    } else {
        t->variables[t->variable_count++] =
            (variable){name, evaluate(t, type, "$0", &first), constant};
    }
}

static bool is_step(token sign) {
    return token_is(sign, "++") || token_is(sign, "--");
}

/* x = y, x += y and its like, x++ and ++x. */
static void parse_assignment(translator *t) {
    token sign = is_step(t->in.current) ? scanner_take(&t->in) : (token){TOKEN_END, ""};
    if (t->in.current.kind != TOKEN_NAME) {
        scanner_fail_expecting(&t->in, "a statement");
    }
    token name = scanner_take(&t->in);
    const variable *target = use_variable(t, name);
    sign = is_step(sign) ? sign : scanner_take(&t->in);
    const operation *combine = NULL;
    if (sign.kind == TOKEN_SIGN && sign.length == 2 && strchr("+-*/%", sign.start[0])) {
        combine = find_operation(signs, (token){TOKEN_SIGN, sign.start, 1});
    }
    if (!target || target->constant || !(combine || token_is(sign, "="))) {
        scanner_fail(&t->in, name.line, "expected an assignment to a variable that is not const");
        return;
    }
    value v = is_step(sign) ? evaluate(t, INT, "1", NULL) : parse_expression(t);
    v = combine ? apply(t, combine, name.line, target->value, v) : v;
    v = assignable(t, name, v, target->value.type);
    text_add(t->out, "v%d = v%d; ", target->value.number, v.number);
}

static void parse_declaration_or_assignment(translator *t) {
    bool constant = scanner_accept(&t->in, "const");
    value_type type;
    if (accept_type(t, &type)) {
        do {
            parse_variable(t, type, constant);
        } while (scanner_accept(&t->in, ","));
    } else if (constant) {
        scanner_fail_expecting(&t->in, "int or float");
    } else {
        parse_assignment(t);
    }
}

/* Gives what close_block needs. */
static int open_block(translator *t) {
    descend(t);
    text_add(t->out, "{ ");
    int outer_start = t->block_start;
    t->block_start = t->variable_count;
    return outer_start;
}

static void close_block(translator *t, int outer_start) {
    t->variable_count = t->block_start;
    t->block_start = outer_start;
    t->nesting--;
    text_add(t->out, "} ");
}

/* These say whether every path through what they parsed returns. */
static bool parse_statement(translator *t);

static bool parse_statements(translator *t) {
    bool returns = false;
    while (t->in.current.kind != TOKEN_END && !token_is(t->in.current, "}")) {
        returns |= parse_statement(t);
    }
    return returns;
}

static bool parse_block(translator *t) {
    int outer = open_block(t);
    bool braced = scanner_accept(&t->in, "{");
    bool returns = braced ? parse_statements(t) : t->nesting <= MAX_NESTING && parse_statement(t);
    if (braced) {
        scanner_expect(&t->in, "}");
    }
    close_block(t, outer);
    return returns;
}

static bool parse_if(translator *t) {
    scanner_expect(&t->in, "(");
    value condition = parse_expression(t);
    scanner_expect(&t->in, ")");
    text_add(t->out, "if (!(v%d == 0)) ", condition.number);
    bool returns = parse_block(t);
    if (!scanner_accept(&t->in, "else")) {
        return false;
    }
    text_add(t->out, "else ");
    return parse_block(t) && returns;
}

/* The step of a `for` is written before the body, and runs after it. */
static void parse_step(translator *t, text *step) {
    scanner_expect(&t->in, ";");
    text *out = t->out;
    t->out = step;
    if (!token_is(t->in.current, ")")) {
        parse_assignment(t);
    }
    t->out = out;
}

static void parse_loop(translator *t, bool is_for) {
    int outer = open_block(t);
    scanner_expect(&t->in, "(");
    if (is_for && !scanner_accept(&t->in, ";")) {
        parse_declaration_or_assignment(t);
        scanner_expect(&t->in, ";");
    }
    text_add(t->out, "for (; trips++ < %du;) { ", CUSTOM_MAX_TRIPS);
    value condition = parse_expression(t);
    text_add(t->out, "if (v%d == 0) { break; } ", condition.number);
    text step = {0};
    if (is_for) {
        parse_step(t, &step);
    }
    scanner_expect(&t->in, ")");
    t->has_loops = true;
    t->open_loops++;
    parse_block(t);
    t->open_loops--;
    text_add(t->out, "%s} if (trips > %du) { return NOT_A_NUMBER; } ", text_string(&step),
             CUSTOM_MAX_TRIPS);
    t->out->failed |= step.failed;
    text_free(&step);
    close_block(t, outer);
}

static bool parse_statement(translator *t) {
    token first = t->in.current;
    if (token_is(first, "{")) {
        return parse_block(t);
    }
    if (scanner_accept(&t->in, "if")) {
        return parse_if(t);
    }
    if (scanner_accept(&t->in, "for") || scanner_accept(&t->in, "while")) {
        parse_loop(t, token_is(first, "for"));
        return false;
    }
    if (scanner_accept(&t->in, "return")) {
        value result = convert(t, parse_expression(t), FLOAT);
        text_add(t->out, "return v%d; ", result.number);
    } else if (scanner_accept(&t->in, "break")) {
        if (t->open_loops == 0) {
            scanner_fail(&t->in, first.line, "`break` is outside any loop");
        }
        text_add(t->out, "break; ");
    } else {
        parse_declaration_or_assignment(t);
    }
    scanner_expect(&t->in, ";");
    return token_is(first, "return");
}

yk_status custom_translate(const char *source, const custom_signature *signature, text *body,
                           bool *has_loops, yk_failure *failure) {
    translator t = {.out = body, .signature = signature};
    scanner_begin(&t.in, source);
    text_add(body, "uint trips = 0u; ");
    bool returns = parse_statements(&t);
    if (t.in.current.kind != TOKEN_END) {
        scanner_fail_expecting(&t.in, "a statement");
    } else if (!returns) {
        scanner_fail(&t.in, t.in.current.line, "the end can be reached without a `return`");
    }
    *has_loops = t.has_loops;
    if (t.in.fault.status != YK_OK) {
        *failure = t.in.fault;
        return failure->status;
    }
    return body->failed ? FAIL_HOST_MEMORY(failure) : YK_OK;
}
