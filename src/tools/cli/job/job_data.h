/* Opening the data of a job, and checking it against the model. */
#ifndef YOKE_TOOLS_CLI_JOB_JOB_DATA_H
#define YOKE_TOOLS_CLI_JOB_JOB_DATA_H

#include "tools/cli/job/job.h"

/* For a part of the data. They point into the job. */
yk_dataset_options job_data_options(job *work, yk_dataset_part part);

/* Both open data, and report what they found. */

/* Opens what eval scores: --val, else the held-out part of --data, else all of that. */
yk_status job_open_scored(job *work);

/* Opens the training part, and the held-out part if the run will score it. --imagine needs no data,
 * and then gets one blank batch. */
yk_status job_open_training(job *work);

/* Gives the model its number of classes if it has none yet, and checks the labels against it. */
yk_status job_fit_classes(job *work);

#endif
