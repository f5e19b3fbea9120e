/* What --init decides for a job: the model's sizes and weights, and how pictures are prepared. */
#ifndef YOKE_TOOLS_CLI_JOB_JOB_WEIGHTS_H
#define YOKE_TOOLS_CLI_JOB_JOB_WEIGHTS_H

#include "tools/cli/job/job.h"

/* Checks the model's name and the options that every job needs, and sizes it for --init. Weights
 * without a recipe get that of the files beside them. */
yk_status job_choose_model(job *work);

yk_transform job_choose_transform(const job *work);

/* Whether the model has another number of classes than its weights, or they have no last layer and
 * --classes asks for one. */
bool job_has_new_head(const job *work);

/* Refuses weights without a last layer, unless the job trains and was given --classes. */
yk_status job_check_head(const job *work);

/* Loads --init into the open context, once the data is open. Refuses to feed pixels to weights
 * whose normalisation is unknown. */
yk_status job_load_weights(const job *work);

#endif
