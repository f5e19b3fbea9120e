#include "plan/launches.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

static char *share_source(launch_pool *pool, const command *c, const char *source) {
    for (int i = 0; i < pool->sources.count; i++) {
        if (memcmp(pool->sources.items[i].source_hash, c->source_hash, sizeof c->source_hash) ==
            0) {
            return pool->sources.items[i].launch->source;
        }
    }
    LIST_ADD(&pool->space->scratch, pool->sources, *c);
    size_t size = strlen(source) + 1;
    return memcpy(ARENA_NEW(&pool->space->lasting, char, size), source, size);
}

void launch_pool_adopt(launch_pool *pool, command *c, bool built, launch *l) {
    if (!built) {
        workspace_fail(pool->space, YK_ERROR_MEMORY, "the host is out of memory");
    }
    pool->space->heap_text = l->source;
    XXH128_hash_t hash = XXH3_128bits(l->source, strlen(l->source));
    c->source_hash[0] = hash.low64;
    c->source_hash[1] = hash.high64;
    c->launch = ARENA_NEW(&pool->space->lasting, launch, 1);
    *c->launch = *l;
    c->launch->source = share_source(pool, c, l->source);
    free(pool->space->heap_text);
    pool->space->heap_text = NULL;
}
