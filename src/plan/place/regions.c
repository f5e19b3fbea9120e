#include "plan/place/regions.h"

#include "base/filter.h"
#include "base/names.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

/* Names the outermost scope of `scope` that the filter picks; 0 if there is none. */
static int32_t region_of(const char *filter, const char *scope) {
    char outer[GRAPH_MAX_NAME];
    for (size_t length = 1; *scope && filter_matches(filter, scope); length++) {
        if (scope[length] == '.' || !scope[length]) {
            memcpy(outer, scope, length);
            outer[length] = '\0';
            if (filter_matches(filter, outer)) {
                return (int32_t)(XXH32(outer, length, 0) >> 1 | 1);
            }
        }
    }
    return 0;
}

void regions_mark(const char *filter, const graph *g, const int *ids, program *p) {
    const char *scope = NULL;
    int32_t region = 0;
    for (int id = 0; id < p->nodes.count; id++) {
        const char *own = graph_scope(g, ids[id]);
        region = own == scope ? region : region_of(filter, own);
        scope = own;
        p->nodes.items[id].region = region;
    }
}

#define DIGITS "0123456789"

static bool ends_part(char c) {
    return c == '.' || c == '\0';
}

/* Whether another scope has the same first `stem` characters, and then another number. */
static bool has_sibling(const char *const *scopes, int count, const char *scope, size_t stem) {
    size_t digits = strspn(scope + stem, DIGITS);
    for (int i = 0; i < count; i++) {
        if (strncmp(scopes[i], scope, stem) != 0) {
            continue;
        }
        const char *number = scopes[i] + stem;
        size_t length = strspn(number, DIGITS);
        if (length > 0 && ends_part(number[length]) &&
            (length != digits || strncmp(number, scope + stem, digits) != 0)) {
            return true;
        }
    }
    return false;
}

/* Writes the term for the outermost block that holds the scope, or gives false. Where a block is a
 * list of numbered blocks, as in "layer1.0", it takes those. */
static bool describe_block(const char *const *scopes, int count, const char *scope, char *pattern) {
    for (size_t stem = strcspn(scope, DIGITS); scope[stem];) {
        const char *end = scope + stem + strspn(scope + stem, DIGITS);
        if (ends_part(*end) && has_sibling(scopes, count, scope, stem)) {
            size_t inner = *end ? strspn(end + 1, DIGITS) : 0;
            bool is_list = inner > 0 && ends_part(end[1 + inner]);
            (void)snprintf(pattern, GRAPH_MAX_NAME, "%.*s*%s", (int)stem, scope,
                           is_list ? ".*" : "");
            return strcspn(scope, ",!") >= stem; /* a filter cannot name these */
        }
        stem = (size_t)(end - scope) + strcspn(end, DIGITS);
    }
    return false;
}

static void add_term(char *filter, size_t size, const char *pattern) {
    size_t length = strlen(pattern);
    const char *rest = filter;
    for (filter_term known; filter_next_term(&rest, &known);) {
        if ((size_t)known.length == length && strncmp(known.pattern, pattern, length) == 0) {
            return;
        }
    }
    size_t used = strlen(filter);
    if (used + 1 + length < size) {
        (void)snprintf(filter + used, size - used, "%s%s", used ? "," : "", pattern);
    }
}

/* The scopes in which forward works on the batch, sorted, and each once. Gives their count. */
static int list_scopes(const graph *g, const char **scopes) {
    int count = 0;
    for (int id = NO_NODE + 1; id < g->count; id++) {
        const node *n = graph_node(g, id);
        scopes[count] = graph_scope(g, id);
        count += *scopes[count] && !n->backward && n->batch_axis >= 0;
    }
    qsort((void *)scopes, (size_t)count, sizeof *scopes, names_compare);
    int distinct = 0;
    for (int i = 0; i < count; i++) {
        if (distinct == 0 || strcmp(scopes[i], scopes[distinct - 1]) != 0) {
            scopes[distinct++] = scopes[i];
        }
    }
    return distinct;
}

bool regions_find_blocks(const graph *g, char *filter, size_t size) {
    const char **scopes = (const char **)calloc((size_t)g->count + 1, sizeof *scopes);
    if (!scopes) {
        return false;
    }
    int count = list_scopes(g, scopes);
    for (int i = 0; i < count; i++) {
        char pattern[GRAPH_MAX_NAME];
        if (describe_block(scopes, count, scopes[i], pattern)) {
            add_term(filter, size, pattern);
        }
    }
    if (count > 1 && !*filter) {
        add_term(filter, size, "*");
    }
    free((void *)scopes);
    return true;
}
