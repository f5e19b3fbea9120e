#include "tools/cli/train/metrics_log.h"

#include "tools/cli/outputs/file_kinds.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char header[] = METRICS_LOG_HEADER;

static yk_status check(const metrics_log *log, bool worked, yk_failure *failure) {
    return worked
               ? YK_OK
               : FAIL(failure, YK_ERROR_OUTPUT, "cannot write %s: %s", log->path, strerror(errno));
}

/* A run that was killed has logged steps that its checkpoint lacks, and perhaps half a row. */
static off_t bytes_to_keep(FILE *file, int64_t steps_done) {
    char line[256];
    if (steps_done == 0 || !fgets(line, sizeof line, file) || strcmp(line, header) != 0) {
        return 0;
    }
    off_t length = ftello(file);
    while (fgets(line, sizeof line, file) && strchr(line, '\n') &&
           strtoll(line, NULL, 10) <= steps_done) {
        length = ftello(file);
    }
    return length;
}

static yk_status open_after(metrics_log *log, int64_t steps_done, yk_failure *failure) {
    log->file = fopen(log->path, "a+e");
    if (!log->file) {
        return check(log, false, failure);
    }
    rewind(log->file);
    off_t length = bytes_to_keep(log->file, steps_done);
    return check(log,
                 ftruncate(fileno(log->file), length) == 0 && fseeko(log->file, 0, SEEK_END) == 0 &&
                     fputs(length ? "" : header, log->file) >= 0 && fflush(log->file) == 0,
                 failure);
}

yk_status metrics_log_write(metrics_log *log, const step_metrics *row, const score *test,
                            yk_failure *failure) {
    if (!log->path) {
        return YK_OK;
    }
    TRY(log->file ? YK_OK : open_after(log, row->step - 1, failure));
    phrase tested = test && isfinite(test->loss)
                        ? phrase_format("%.9g,%.9g", test->loss, test->accuracy)
                        : phrase_format(",");
    return check(log,
                 fprintf(log->file, "%" PRId64 ",%" PRId64 ",%" PRId64 ",%.9g,%.9g,%.6f,%s\n",
                         row->step, row->epoch, row->samples, row->loss, row->learning_rate,
                         row->seconds, tested.text) >= 0 &&
                     fflush(log->file) == 0,
                 failure);
}

void metrics_log_close(metrics_log *log) {
    if (log->file) {
        fclose(log->file);
    }
}

bool metrics_log_contradicts(const char *path, int64_t step, double loss) {
    FILE *file = file_kind_of(path) == FILE_LOG ? fopen(path, "re") : NULL;
    bool contradicts = false;
    for (char line[256]; file && fgets(line, sizeof line, file);) {
        if (strchr(line, '\n') && strtoll(line, NULL, 10) == step) {
            contradicts = !strstr(line, phrase_format(",%.9g,", loss).text);
        }
    }
    if (file) {
        fclose(file);
    }
    return contradicts;
}
