/* Name filters, such as "encoder,decoder,!*.bias". yoke/parameters.h describes them for users. */
#ifndef YOKE_BASE_FILTER_H
#define YOKE_BASE_FILTER_H

#include "base/failure.h"

/* Whether the filter picks a name. NULL and "" pick every name. */
bool filter_matches(const char *filter, const char *name);

/* Refuses a filter that has an empty term, in the name of `call`. */
yk_status filter_check(const char *call, const char *filter, yk_failure *failure);

typedef struct filter_term {
    const char *pattern; /* inside the filter, so not terminated */
    int length;
    bool excludes;
} filter_term;

/* Takes the first term off *rest, which starts as the filter. False when none is left. */
bool filter_next_term(const char **rest, filter_term *term);

/* Whether the pattern fits the name or one of its scopes, be it an exclusion or not. */
bool filter_term_matches(const filter_term *term, const char *name);

#endif
