/* An explanation for people. In the summary, its length does not grow with the model's depth. */
#include "devices/profile.h"
#include "inspect/facts.h"

#include "base/numbers.h"

#include <string.h>

#define HEAVIEST_VALUES 10
#define MAX_LISTED_PARAMETERS 24

static const char *words_at(const json_t *object, const char *key) {
    const char *words = json_string_value(json_object_get(object, key));
    return words ? words : "";
}

static json_int_t number_at(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

static json_int_t item_at(const json_t *object, const char *key, size_t index) {
    return json_integer_value(json_array_get(json_object_get(object, key), index));
}

static double sum_at(const json_t *object, const char *key) {
    double sum = 0;
    for (size_t i = 0; i < json_array_size(json_object_get(object, key)); i++) {
        sum += (double)item_at(object, key, i);
    }
    return sum;
}

static phrase list_at(const json_t *object, const char *key, const char *separator) {
    phrase list = {""};
    for (size_t i = 0; i < json_array_size(json_object_get(object, key)); i++) {
        list = phrase_format("%s%s%lld", list.text, i ? separator : "", item_at(object, key, i));
    }
    return list;
}

static phrase bytes_at(const json_t *object, const char *key) {
    return phrase_bytes((uint64_t)number_at(object, key));
}

/* "1.25G", with the gap before the letter. */
static phrase amount_phrase(double amount, const char *gap) {
    static const char *const units[] = {"", "K", "M", "G", "T", "P"};
    size_t unit = 0;
    while (amount >= 999.5 && unit + 1 < COUNT_OF(units)) {
        amount /= 1000;
        unit++;
    }
    return phrase_format("%.3g%s%s", amount, gap, units[unit]);
}

/* The devices that hold some of a tensor. */
static phrase holders_phrase(const json_t *tensor) {
    size_t devices = json_array_size(json_object_get(tensor, "rows"));
    phrase list = {""};
    size_t count = 0;
    for (size_t d = 0; d < devices; d++) {
        if (item_at(tensor, "rows", d) > 0) {
            list = phrase_format("%s%s%zu", list.text, count++ ? ", " : "", d);
        }
    }
    if (count == 1) {
        return phrase_format("device %s", list.text);
    }
    return count == devices ? phrase_format("all devices") : phrase_format("devices %s", list.text);
}

static phrase placement_phrase(const json_t *tensor, bool with_rows) {
    const char *placement = words_at(tensor, "placement");
    if (strcmp(placement, "split") == 0 && with_rows) {
        return phrase_format("split %s on axis %lld", list_at(tensor, "rows", "+").text,
                             number_at(tensor, "axis"));
    }
    return phrase_format("%s on %s", strcmp(placement, "single") == 0 ? "whole" : placement,
                         holders_phrase(tensor).text);
}

static double milliseconds_at(const json_t *object, const char *key) {
    return 1e3 * json_real_value(json_object_get(object, key));
}

static void describe_cost(const json_t *device, text *out) {
    text_add(out, "  cost     the kernels read and write %sB, behind %lld barriers\n",
             amount_phrase((double)number_at(device, "kernel_bytes"), " ").text,
             number_at(device, "barriers"));
    const json_t *least = json_object_get(device, "floor");
    if (json_is_object(least)) {
        text_add(out,
                 "  floor    %.2f ms a step at the card's published rates; the bytes alone need "
                 "%.2f ms, "
                 "and the products %.2f ms\n",
                 milliseconds_at(least, "seconds"), milliseconds_at(least, "memory_seconds"),
                 milliseconds_at(least, "product_seconds"));
    }
}

static void describe_device(const json_t *device, size_t index, text *out) {
    const json_t *memory = json_object_get(device, "memory");
    const json_t *traffic = json_object_get(device, "traffic");
    json_int_t needed =
        number_at(memory, "parameters") + number_at(memory, "state") + number_at(memory, "scratch");
    text_add(out, "Device %zu: %s, %s\n", index, words_at(device, "id"), words_at(device, "name"));
    text_add(out, "  work     %lld samples, %s multiply-adds, %lld kernels in %lld submissions\n",
             number_at(device, "samples"),
             amount_phrase((double)number_at(device, "work"), "").text,
             number_at(device, "kernels"), number_at(device, "submissions"));
    text_add(out, "  memory   %s %s %s: parameters %s, state %s, scratch %s; staging %s\n",
             phrase_bytes((uint64_t)needed).text,
             needed > number_at(memory, "budget") ? "DOES NOT FIT in" : "of",
             bytes_at(memory, "budget").text, bytes_at(memory, "parameters").text,
             bytes_at(memory, "state").text, bytes_at(memory, "scratch").text,
             bytes_at(memory, "staging").text);
    text_add(out, "  traffic  sends %s, receives %s; inputs %s, fetches %s\n",
             bytes_at(traffic, "sent").text, bytes_at(traffic, "received").text,
             bytes_at(traffic, "input").text, bytes_at(traffic, "fetched").text);
    json_t *settings = json_object_get(device, "settings");
    text_add(out, "  kernels  %lld with cooperative matrices; %s",
             number_at(device, "matrix_kernels"),
             json_object_size(settings) ? "by its profile or its first-use check: " : "");
    settings_describe(settings, out);
    text_add(out, "\n");
    describe_cost(device, out);
}

/* Adds an item to its group, in an object of arrays that keeps the order of first appearance. */
static void add_to_group(json_t *groups, const char *key, json_t *item, text *out) {
    if (!json_object_get(groups, key)) {
        json_object_set_new(groups, key, json_array());
    }
    out->failed |= json_array_append(json_object_get(groups, key), item) != 0;
}

static double total_work(const json_t *values) {
    double total = 0;
    for (size_t i = 0; i < json_array_size(values); i++) {
        total += sum_at(json_array_get(values, i), "work");
    }
    return total;
}

static void describe_value(const json_t *value, double total, text *out) {
    const char *scope = words_at(value, "scope");
    phrase what = phrase_format("%s%s%s%s", scope, *scope ? ": " : "", words_at(value, "op"),
                                json_is_true(json_object_get(value, "backward")) ? " <" : "");
    phrase shape =
        phrase_format("%s [%s]", words_at(value, "type"), list_at(value, "shape", ", ").text);
    text_add(out, "  %5.1f%%  %-50s %-24s %s\n", 100 * sum_at(value, "work") / total, what.text,
             shape.text, placement_phrase(value, true).text);
}

/* Ties go to the earlier. */
static bool is_among_heaviest(const json_t *values, size_t index) {
    double own = sum_at(json_array_get(values, index), "work");
    size_t heavier = 0;
    for (size_t i = 0; i < json_array_size(values) && heavier < HEAVIEST_VALUES; i++) {
        double other = sum_at(json_array_get(values, i), "work");
        heavier += other > own || (other == own && i < index);
    }
    return heavier < HEAVIEST_VALUES;
}

static void describe_values(const json_t *values, bool everything, text *out) {
    double total = MAX(total_work(values), 1);
    json_t *groups = json_object();
    for (size_t i = 0; i < json_array_size(values); i++) {
        json_t *value = json_array_get(values, i);
        add_to_group(groups, placement_phrase(value, false).text, value, out);
    }
    text_add(out, "\nValues, with their part of the work\n");
    const char *placement = NULL;
    json_t *group = NULL;
    json_object_foreach(groups, placement, group) {
        text_add(out, "  %5.1f%%  %zu %s\n", 100 * total_work(group) / total,
                 json_array_size(group), placement);
    }
    json_decref(groups);
    text_add(out, "\n%s values, in order; < marks backward\n", everything ? "All" : "The heaviest");
    for (size_t i = 0; i < json_array_size(values); i++) {
        if (everything || is_among_heaviest(values, i)) {
            describe_value(json_array_get(values, i), total, out);
        }
    }
}

static phrase role_phrase(const json_t *entry) {
    const char *role = words_at(entry, "role");
    if (strcmp(role, "trained") == 0) {
        const char *group = words_at(entry, "group");
        return phrase_format("%s%s%s", words_at(entry, "optimizer"), *group ? ", group " : "",
                             group);
    }
    if (strcmp(role, "gathering") == 0) {
        return phrase_format("NO OPTIMIZER, gradient kept");
    }
    return phrase_format("%s", strcmp(role, "used") == 0 ? "no gradient" : role);
}

static phrase owners_phrase(const json_t *group, size_t devices) {
    double owned[YK_MAX_DEVICES] = {0};
    double total = 0;
    for (size_t i = 0; i < json_array_size(group); i++) {
        total += sum_at(json_array_get(group, i), "owned");
        for (size_t d = 0; d < devices; d++) {
            owned[d] += (double)item_at(json_array_get(group, i), "owned", d);
        }
    }
    phrase parts = {""};
    for (size_t d = 0; d < devices; d++) {
        parts = phrase_format("%s%s%.0f", parts.text, d ? "+" : "", 100 * owned[d] / total);
    }
    return phrase_format("%s element%s, owned %s%%", amount_phrase(total, "").text,
                         total == 1 ? "" : "s", parts.text);
}

static void describe_group(const json_t *group, size_t devices, text *out) {
    size_t count = json_array_size(group);
    const json_t *first = json_array_get(group, 0);
    phrase names = count == 1 ? phrase_format("%s [%s]", words_at(first, "name"),
                                              list_at(first, "shape", ", ").text)
                              : phrase_format("%zu from %s to %s", count, words_at(first, "name"),
                                              words_at(json_array_get(group, count - 1), "name"));
    text_add(out, "  %-34s %s; %s; %s\n", names.text, role_phrase(first).text,
             placement_phrase(first, count == 1).text, owners_phrase(group, devices).text);
}

static void describe_parameters(const json_t *parameters, size_t devices, bool everything,
                                text *out) {
    bool singly = everything || json_array_size(parameters) <= MAX_LISTED_PARAMETERS;
    json_t *groups = json_object();
    for (size_t i = 0; i < json_array_size(parameters); i++) {
        json_t *entry = json_array_get(parameters, i);
        phrase key = singly ? phrase_format("%zu", i)
                            : phrase_format("%s %s", placement_phrase(entry, false).text,
                                            role_phrase(entry).text);
        add_to_group(groups, key.text, entry, out);
    }
    text_add(out, "\nParameters. An owner updates its part, and holds the optimizer's state\n");
    const char *key = NULL;
    json_t *group = NULL;
    json_object_foreach(groups, key, group) {
        describe_group(group, devices, out);
    }
    json_decref(groups);
}

static void describe_tree(const json_t *tree, text *out) {
    text_add(out, "  to device %lld:", number_at(tree, "root"));
    const json_t *edges = json_object_get(tree, "edges");
    for (size_t i = 0; i < json_array_size(edges); i++) {
        const json_t *edge = json_array_get(edges, i);
        text_add(out, " %lld>%lld", json_integer_value(json_array_get(edge, 0)),
                 json_integer_value(json_array_get(edge, 1)));
    }
    json_int_t values = number_at(tree, "values");
    text_add(out, "  for %lld value%s, moving %s\n", values, values == 1 ? "" : "s",
             bytes_at(tree, "bytes").text);
}

void facts_describe(const json_t *facts, bool everything, text *out) {
    const json_t *devices = json_object_get(facts, "devices");
    for (size_t d = 0; d < json_array_size(devices); d++) {
        describe_device(json_array_get(devices, d), d, out);
    }
    if (json_is_true(json_object_get(facts, "awaits_timing"))) {
        text_add(out,
                 "\"auto\" is timed in the first training step, which may change this plan.\n");
    }
    const json_t *fitting = json_object_get(facts, "fitting");
    if (*words_at(fitting, "chosen")) {
        text_add(out, "To save memory, Yoke chose %s.\n", words_at(fitting, "chosen"));
    }
    if (*words_at(fitting, "refusal")) {
        text_add(out, "%s.\n", words_at(fitting, "refusal"));
    }
    if (number_at(facts, "micro_batches") > 1) {
        text_add(out, "The batch runs as %lld micro-batches.\n", number_at(facts, "micro_batches"));
    }
    describe_values(json_object_get(facts, "values"), everything, out);
    const json_t *parameters = json_object_get(facts, "parameters");
    if (json_array_size(parameters) > 0) {
        describe_parameters(parameters, json_array_size(devices), everything, out);
    }
    const json_t *trees = json_object_get(facts, "reductions");
    text_add(out, "\n%s\n",
             json_array_size(trees)
                 ? "Reductions. In a>b, device b adds a's partial result to its own"
                 : "No partial results pass between devices.");
    for (size_t i = 0; i < json_array_size(trees); i++) {
        describe_tree(json_array_get(trees, i), out);
    }
}
