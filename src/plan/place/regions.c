#include "plan/place/regions.h"

#include "base/filter.h"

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
