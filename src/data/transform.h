/* Choosing a data set's transform, and applying it to a sample. */
#ifndef YOKE_DATA_TRANSFORM_H
#define YOKE_DATA_TRANSFORM_H

#include "data/source.h"

typedef struct transform {
    yk_transform chosen;
    yk_shape shape; /* of its results */
    bool active;    /* false if it would leave the samples as they are stored */
    /* The type of what transform_read gives. Pixels that no sample needs to scale or to mix stay
     * YK_U8, and then dividing them by 255 and normalising them is left to the devices. */
    yk_dtype type;
} transform;

/* From the options, then their recipe, then the data. */
yk_status transform_choose(const source_request *request, const data_source *source,
                           transform *result, yk_failure *failure);

/* What a model's later inputs need of it. */
yk_transform transform_without_chance(const transform *t);

/* Gives false if it does not normalise. Otherwise each array gets a value for each channel. */
bool transform_normalisation(const transform *t, float mean[3], float deviation[3]);

/* Reads and transforms one sample's inputs. `key` gives the random choices. */
yk_status transform_read(const transform *t, const data_source *source, int64_t sample,
                         uint64_t key, void *inputs, yk_failure *failure);

#endif
