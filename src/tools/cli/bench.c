/* yoke bench */
#include "tools/cli/commands.h"

#include "tools/bench/bench.h"

#include <string.h>

typedef struct bench_table {
    console *out;
    bool has_heading;
} bench_table;

static void show_result(void *user, const bench_result *result) {
    bench_table *table = user;
    if (!table->has_heading) {
        console_line(table->out, "%-48s %10s %-10s %10s %10s  %s", "benchmark", "median", "unit",
                     "min", "max", "devices");
        table->has_heading = true;
    }
    console_line(table->out, "%-48s %10.2f %-10s %10.2f %10.2f  %s", result->name, result->value,
                 result->unit, result->min, result->max, result->devices);
    console_json(table->out, json_pack("{s:s, s:o, s:s, s:o, s:o, s:s}", "name", result->name,
                                       "value", json_measure(result->value), "unit", result->unit,
                                       "min", json_measure(result->min), "max",
                                       json_measure(result->max), "devices", result->devices));
}

static void show_notice(void *user, const char *message) {
    console_message(((bench_table *)user)->out, message);
}

static yk_status show_names(const invocation *call, const bench_options *options) {
    text names = {0};
    yk_status status = bench_list(options, &names, call->failure);
    for (const char *line = text_string(&names); status == YK_OK && *line;) {
        int length = (int)strcspn(line, "\n");
        console_line(call->out, "%.*s", length, line);
        console_json(call->out, json_pack("{s:s#}", "name", line, length));
        line += length + 1;
    }
    text_free(&names);
    return status;
}

yk_status command_bench(const invocation *call) {
    const arguments *given = call->given;
    bench_table table = {.out = call->out};
    bench_options options = {.devices = given->devices,
                             .shares = given->shares,
                             .kernels = given->kernels,
                             .host_import = given->host_import,
                             .names = given->operands,
                             .name_count = given->operand_count,
                             .on_result = show_result,
                             .on_notice = show_notice,
                             .user = &table,
                             .timeout_seconds = given->timeout};
    return given->list ? show_names(call, &options) : bench_run(&options, call->failure);
}
