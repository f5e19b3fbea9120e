/* The statements of a custom op's source. */
#include "kernels/custom_source.h"

#include "base/numbers.h"
#include "kernels/custom_expressions.h"

#include <string.h>

static const char *const keywords[] = {"int", "float",  "const",        "if",     "else",
                                       "for", "while",  "break",        "return", "load",
                                       "at",  "extent", "result_extent"};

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
    return translator_convert(t, v, type);
}

static void parse_variable(translator *t, value_type type, bool constant) {
    if (t->in.current.kind != TOKEN_NAME || is_keyword(t->in.current)) {
        scanner_fail_expecting(&t->in, "the name of a variable");
    }
    token name = scanner_take(&t->in);
    if (!scanner_accept(&t->in, "=")) {
        scanner_fail_expecting(&t->in, "`=` and the variable's first value");
    }
    value first = assignable(t, name, translator_parse_expression(t), type);
    if (translator_find_variable(t, name, t->block_start)) {
        scanner_fail(&t->in, name.line, "`%.*s` is declared twice", MIN(name.length, 40),
                     name.start);
    } else if (t->variable_count == MAX_VARIABLES) {
        scanner_fail(&t->in, name.line, "there are more than %d variables", MAX_VARIABLES);
    } else {
        t->variables[t->variable_count++] =
            (variable){name, translator_evaluate(t, type, "$0", &first), constant};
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
    const variable *target = translator_use_variable(t, name);
    sign = is_step(sign) ? sign : scanner_take(&t->in);
    bool combines = sign.kind == TOKEN_SIGN && sign.length == 2 && strchr("+-*/%", sign.start[0]);
    if (!target || target->constant || !(combines || token_is(sign, "="))) {
        scanner_fail(&t->in, name.line, "expected an assignment to a variable that is not const");
        return;
    }
    value v =
        is_step(sign) ? translator_evaluate(t, INT, "1", NULL) : translator_parse_expression(t);
    if (combines) {
        v = translator_combine(t, (token){TOKEN_SIGN, sign.start, 1, name.line}, target->value, v);
    }
    v = assignable(t, name, v, target->value.type);
    text_add(t->out, "v%d = v%d; ", target->value.number, v.number);
}

static void parse_declaration_or_assignment(translator *t) {
    bool constant = scanner_accept(&t->in, "const");
    value_type type;
    if (translator_accept_type(t, &type)) {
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
    translator_descend(t);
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
    value condition = translator_parse_expression(t);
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
    value condition = translator_parse_expression(t);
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
        value result = translator_convert(t, translator_parse_expression(t), FLOAT);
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
