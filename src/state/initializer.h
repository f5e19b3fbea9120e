/* Initial values. They are drawn on the host, so that their bits depend on no device. */
#ifndef YOKE_STATE_INITIALIZER_H
#define YOKE_STATE_INITIALIZER_H

#include <yoke/parameters.h>

/* See yk_parameter_options. {0} gives zeros. */
typedef struct initializer {
    double center;
    double spread;
    uint64_t key;
    bool normal;
} initializer;

/* The furthest that a normal draw lies from the centre, in deviations. */
#define INITIALIZER_NORMAL_REACH 6.7

/* Writes elements `first` to `first + count` of a value, on several threads if they are many. Each
 * depends on the rule and its position alone. The type is f32 or i32, unless the rule is {0}. */
void initializer_draw(const initializer *rule, yk_dtype type, int64_t first, int64_t count,
                      void *data);

#endif
