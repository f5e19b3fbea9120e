/* What train and eval share: a built-in model on open devices, with its data. */
#ifndef YOKE_CLI_JOB_H
#define YOKE_CLI_JOB_H

#include "cli/commands.h"
#include "cli/model.h"

/* Starts as {.call = call}. The functions report through the invocation's failure. */
typedef struct job {
    const invocation *call;
    model model;
    yk_dataset *training; /* either may be NULL */
    yk_dataset *test;
    yk_context *yk;
} job;

/* Checks the model's name and the options that every job needs. */
yk_status job_choose_model(job *work);

/* Checks now that a file can be written later, and that it would not replace the data. */
yk_status job_check_output(const job *work, const char *option, const char *path);

yk_status job_open_data(job *work, yk_dataset_part part);

/* Opens the devices, loads --init, and sizes the model for the data that is open. */
yk_status job_start(job *work);
void job_close(job *work);

/* Passes on the status of a call on the context, with its words. */
yk_status job_check(const job *work, yk_status status);

#endif
