/* The expressions of a custom op's source, and the state that they share with its statements. */
#ifndef YOKE_KERNELS_CUSTOM_EXPRESSIONS_H
#define YOKE_KERNELS_CUSTOM_EXPRESSIONS_H

#include "kernels/custom_source.h"
#include "kernels/custom_tokens.h"

#define MAX_VARIABLES 256
#define MAX_NESTING 64

typedef enum value_type { INT, FLOAT } value_type;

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

/* Expressions change nothing and cannot fault, so both sides of a choice are simply computed. */
value translator_parse_expression(translator *t);

/* Each of these gives its result a statement. In `form`, $0 to $2 are the operands. `sign` is one
 * of + - * / and %. */
value translator_evaluate(translator *t, value_type type, const char *form, const value *operands);
value translator_combine(translator *t, token sign, value a, value b);

/* Gives `v` itself if it has the type. */
value translator_convert(translator *t, value v, value_type type);

/* Moves past `int` or `float`, if that is the current token. */
bool translator_accept_type(translator *t, value_type *type);

/* The innermost variable of this name, or NULL. The first looks only from variable `first` on. The
 * second fails if there is none. */
variable *translator_find_variable(translator *t, token name, int first);
variable *translator_use_variable(translator *t, token name);

/* Adds one to `nesting`, which bounds the parser's recursion, and a driver's. */
void translator_descend(translator *t);

#endif
