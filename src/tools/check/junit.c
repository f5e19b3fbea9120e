#include "tools/check/junit.h"

#include "formats/json.h"
#include "os/output_file.h"

#include <string.h>

/* XML 1.0 cannot hold most control characters, U+FFFE or U+FFFF, even as references. */
static void add_escaped(text *out, const char *words) {
    json_t *valid = json_text(words);
    out->failed |= !valid;
    for (const char *at = valid ? json_string_value(valid) : ""; *at; at++) {
        bool noncharacter = !strncmp(at, "\xEF\xBF\xBE", 3) || !strncmp(at, "\xEF\xBF\xBF", 3);
        if (strchr("<>&\"\t\n\r", *at)) {
            text_add(out, "&#%d;", *at);
        } else {
            text_add(out, "%c", noncharacter || (unsigned char)*at < ' ' ? '?' : *at);
        }
        at += noncharacter ? 2 : 0;
    }
    json_decref(valid);
}

static void add_attribute(text *out, const char *name, const char *value) {
    text_add(out, " %s=\"", name);
    add_escaped(out, value);
    text_add(out, "\"");
}

static void add_counts(text *out, const int *counts) {
    text_add(out, " tests=\"%d\" failures=\"%d\" errors=\"0\" skipped=\"%d\"",
             counts[VERDICT_PASSED] + counts[VERDICT_FAILED] + counts[VERDICT_SKIPPED],
             counts[VERDICT_FAILED], counts[VERDICT_SKIPPED]);
}

static void end_suite(junit *j) {
    j->suites.failed |= j->attributes.failed || j->devices.failed || j->content.failed;
    if (j->attributes.length) {
        text_add(&j->suites, "  <testsuite%s", text_string(&j->attributes));
        add_counts(&j->suites, j->counts);
        text_add(&j->suites, " time=\"%.3f\">\n%s  </testsuite>\n", j->seconds,
                 text_string(&j->content));
    }
    text_free(&j->attributes);
    text_free(&j->devices);
    text_free(&j->content);
    memset(j->counts, 0, sizeof j->counts);
    j->seconds = 0;
}

static void add_property(text *out, const char *name, const char *value) {
    text_add(out, "      <property name=\"%s\"", name);
    add_attribute(out, "value", value);
    text_add(out, "/>\n");
}

void junit_begin_suite(junit *j, const check_subject *subject) {
    end_suite(j);
    add_attribute(&j->attributes, "name", subject->devices);
    add_attribute(&j->devices, "classname", subject->devices);
    text_add(&j->content, "    <properties>\n");
    add_property(&j->content, "device", subject->name);
    add_property(&j->content, "driver", subject->driver);
    text_add(&j->content, "    </properties>\n");
}

void junit_add(junit *j, const char *name, const check_result *result, const char *repeat) {
    text *out = &j->content;
    j->counts[result->verdict]++;
    j->totals[result->verdict]++;
    j->seconds += result->seconds;
    text_add(out, "    <testcase%s", text_string(&j->devices));
    add_attribute(out, "name", name);
    text_add(out, " time=\"%.3f\"", result->seconds);
    if (result->verdict == VERDICT_PASSED) {
        text_add(out, "/>\n");
        return;
    }
    bool failed = result->verdict == VERDICT_FAILED;
    text_add(out, ">\n      <%s", failed ? "failure" : "skipped");
    add_attribute(out, "message", result->message);
    if (failed) {
        text_add(out, ">");
        add_escaped(out, repeat);
    }
    text_add(out, "%s\n    </testcase>\n", failed ? "</failure>" : "/>");
}

static yk_status write_text(const text *content, const char *path, yk_failure *failure) {
    output_file *file;
    TRY(output_file_open(path, &file, failure));
    return output_file_close(file, output_file_write(file, content->data, content->length, failure),
                             failure);
}

yk_status junit_write(junit *j, const char *path, yk_failure *failure) {
    end_suite(j);
    text whole = {.failed = j->suites.failed};
    text_add(&whole, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"yoke check\"");
    add_counts(&whole, j->totals);
    text_add(&whole, ">\n%s</testsuites>\n", text_string(&j->suites));
    yk_status status = whole.failed ? FAIL_HOST_MEMORY(failure) : write_text(&whole, path, failure);
    text_free(&whole);
    return status;
}

void junit_free(junit *j) {
    end_suite(j);
    text_free(&j->suites);
}
