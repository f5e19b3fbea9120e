#include "base/json.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

json_t *json_measure(double value) {
    return isfinite(value) ? json_real(value) : json_null();
}

json_t *json_text(const char *words) {
    json_t *string = json_string(words);
    char *plain = string ? NULL : strdup(words);
    if (plain) {
        for (char *byte = plain; *byte; byte++) {
            if ((unsigned char)*byte > 127) {
                *byte = '?';
            }
        }
        string = json_string(plain);
        free(plain);
    }
    return string;
}
