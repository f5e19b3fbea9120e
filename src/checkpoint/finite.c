#include "checkpoint/finite.h"

#include <float.h>
#include <math.h>

yk_status finite_check_piece(const float *piece, size_t count, bool in_buffer, const char *what,
                             const char *name, const char *path, yk_failure *failure) {
    float lowest = in_buffer ? -INFINITY : -FLT_MAX;
    int sound = 1;
    for (size_t i = 0; i < count; i++) {
        sound &= (piece[i] >= lowest) & (piece[i] <= FLT_MAX);
    }
    return sound ? YK_OK
                 : FAIL(failure, YK_ERROR_ARGUMENT,
                        "%s was not written, because %s\"%s\" has a value that is not finite; go "
                        "back to a file from before the run diverged, or set the option "
                        ".allow_not_finite of yk_weights_save or yk_checkpoint_save_with",
                        path, what, name);
}
