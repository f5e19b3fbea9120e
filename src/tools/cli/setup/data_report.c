#include "tools/cli/setup/data_report.h"

#include "base/numbers.h"
#include "base/options.h"
#include "base/shape.h"

#include <inttypes.h>
#include <string.h>

enum { CLASSES_IN_A_LINE = 8, LEFT_OUT_IN_A_LINE = 8, NAMES_IN_JSON = 100 };

static const yk_dataset_info *info_of(const yk_dataset *data) {
    return data ? yk_dataset_describe(data) : NULL;
}

static const yk_dataset_info *first_part(const setup *work) {
    return info_of(work->training ? work->training : work->test);
}

static const char *data_path(const setup *work) {
    const arguments *given = work->call->given;
    return given->data ? given->data : given->val;
}

/* Both parts list what lies beside them first, and then their own strays. */
typedef struct left_out {
    const yk_dataset_info *first;
    const yk_dataset_info *second; /* may be NULL */
    int64_t common;
    int64_t count;
} left_out;

static left_out find_left_out(const setup *work) {
    left_out all = {first_part(work), work->training ? info_of(work->test) : NULL};
    int64_t own = all.second ? all.second->left_out_count : 0;
    while (all.common < MIN(own, all.first->left_out_count) &&
           strcmp(all.first->left_out[all.common], all.second->left_out[all.common]) == 0) {
        all.common++;
    }
    all.count = all.first->left_out_count + own - all.common;
    return all;
}

static const char *left_out_at(const left_out *all, int64_t index) {
    int64_t later = index - all->first->left_out_count;
    return later < 0 || !all->second ? all->first->left_out[index]
                                     : all->second->left_out[all->common + later];
}

/* Gives the number of channels, or 0 if nothing is normalised. */
static int find_normalisation(const yk_dataset_info *data, double mean[3], double deviation[3]) {
    const yk_transform *t = data->recipe->transform;
    int channels = data->sample_shape.rank == 3 ? (int)MIN(data->sample_shape.dims[0], 3) : 0;
    bool any = false;
    for (int channel = 0; channel < channels; channel++) {
        mean[channel] = t->mean[channel];
        deviation[channel] = option_number(t->deviation[channel], 1);
        any = any || mean[channel] != 0 || deviation[channel] != 1;
    }
    return any ? channels : 0;
}

static bool has_pixels(const yk_dataset_info *data) {
    return data->input_type == YK_F32 &&
           (!data->stored_type || strcmp(data->stored_type, "u8") == 0);
}

static json_t *part_json(const yk_dataset_info *part) {
    if (!part) {
        return json_null();
    }
    bool tokens = part->input_type == YK_I32;
    json_t *lengths = part->batch_length_count ? json_array() : json_null();
    for (int64_t i = 0; i < part->batch_length_count; i++) {
        json_array_append_new(lengths, json_integer(part->batch_lengths[i]));
    }
    return json_pack("{s:o, s:I, s:s, s:s?, s:b, s:b, s:I, s:o}", "name",
                     json_text(part->part_name), "samples", (json_int_t)part->samples, "stored_as",
                     part->stored_type ? part->stored_type : "pictures", "token_type",
                     tokens ? part->stored_type : NULL, "channels_last", part->channels_last,
                     "labels_shifted", part->labels_shifted, "damaged", (json_int_t)part->damaged,
                     "batch_lengths", lengths);
}

static json_t *normalisation_json(const yk_dataset_info *data) {
    double mean[3];
    double deviation[3];
    int channels = find_normalisation(data, mean, deviation);
    json_t *numbers = channels ? json_pack("{s:[], s:[]}", "mean", "std") : json_null();
    for (int channel = 0; channel < channels; channel++) {
        json_array_append_new(json_object_get(numbers, "mean"), json_real(mean[channel]));
        json_array_append_new(json_object_get(numbers, "std"), json_real(deviation[channel]));
    }
    return numbers;
}

json_t *data_report_json(const setup *work) {
    if (!data_path(work)) {
        return json_null();
    }
    const yk_dataset_info *data = first_part(work);
    json_t *shape = json_array();
    for (int axis = 0; axis < data->sample_shape.rank; axis++) {
        json_array_append_new(shape, json_integer(data->sample_shape.dims[axis]));
    }
    json_t *classes = json_array();
    for (int64_t i = 0; i < MIN(data->recipe->class_name_count, NAMES_IN_JSON); i++) {
        json_array_append_new(classes, json_text(data->recipe->class_names[i]));
    }
    left_out all = find_left_out(work);
    json_t *names = json_array();
    for (int64_t i = 0; i < MIN(all.count, NAMES_IN_JSON); i++) {
        json_array_append_new(names, json_text(left_out_at(&all, i)));
    }
    json_t *held_out = !work->test && data->has_test_part
                           ? json_pack("{s:o}", "name", json_text(data->test_part_name))
                           : part_json(info_of(work->test));
    return json_pack(
        "{s:o, s:o, s:o, s:o, s:I, s:o, s:o, s:o, s:I}", "path", json_text(data_path(work)),
        "training", part_json(info_of(work->training)), "held_out", held_out, "sample_shape", shape,
        "classes", (json_int_t)data->classes, "class_names", classes, "normalization",
        normalisation_json(data), "left_out", names, "left_out_count", (json_int_t)all.count);
}

static phrase size_phrase(const yk_dataset_info *part) {
    return part->batch_length_count
               ? phrase_format("%" PRId64 " to %" PRId64 " tokens", part->shortest_sample,
                               part->sample_shape.dims[0])
               : shape_phrase(part->sample_shape);
}

static void report_padding(console *out, const yk_dataset_info *part) {
    phrase list = {""};
    for (int64_t i = 0; i < part->batch_length_count; i++) {
        const char *joint = i + 1 < part->batch_length_count ? ", " : " or ";
        list = phrase_format("%s%s%" PRId64, list.text, i ? joint : "", part->batch_lengths[i]);
    }
    if (part->batch_length_count > 0) {
        console_line(out, "              in batches that are padded to %s tokens", list.text);
    }
}

static void report_part(console *out, const char *role, const yk_dataset_info *part) {
    phrase stored = {"picture files"};
    if (part->stored_type) {
        stored = phrase_format("%s %s", part->stored_type,
                               part->input_type == YK_I32 ? "tokens" : "inputs");
    }
    phrase damaged = phrase_format(", without %" PRId64 " that cannot be read", part->damaged);
    console_line(out, "  %-11s %s: %" PRId64 " %s of %s, from %s%s%s%s", role, part->part_name,
                 part->samples, part->samples == 1 ? "sample" : "samples", size_phrase(part).text,
                 stored.text, part->channels_last ? " with their channels last" : "",
                 part->labels_shifted ? "; the labels equal the tokens, so they are shifted" : "",
                 part->damaged ? damaged.text : "");
    report_padding(out, part);
}

static void report_parts(const setup *work) {
    console *out = work->call->out;
    const yk_dataset_info *data = first_part(work);
    if (work->training) {
        report_part(out, "training", data);
    }
    if (work->test) {
        report_part(out, work->training ? "held out" : "scored", info_of(work->test));
    } else if (data->has_test_part) {
        console_line(out, "  held out    %s, which --steps alone does not score",
                     data->test_part_name);
    } else {
        console_line(out, "  held out    nothing; --val or --val-fraction gives data to score");
    }
}

static void end_list(text *line, int64_t count, int64_t shown) {
    if (count > shown) {
        text_add(line, " and %" PRId64 " more", count - shown);
    }
}

static void report_classes(console *out, const yk_dataset_info *data) {
    const yk_recipe *recipe = data->recipe;
    if (recipe->class_name_count == 0) {
        console_line(out, "  %-11s numbers from 0 to %" PRId64,
                     data->input_type == YK_I32 ? "ids" : "classes", data->classes - 1);
        return;
    }
    text line = {0};
    for (int64_t i = 0; i < MIN(recipe->class_name_count, CLASSES_IN_A_LINE); i++) {
        text_add(&line, "%s%s", i ? ", " : "", recipe->class_names[i]);
    }
    end_list(&line, recipe->class_name_count, CLASSES_IN_A_LINE);
    console_line(out, "  classes     %s", text_string(&line));
    text_free(&line);
}

static phrase channels_phrase(const double *values, int channels) {
    phrase list = {""};
    for (int channel = 0; channel < channels; channel++) {
        list = phrase_format("%s%s%g", list.text, channel ? "," : "", values[channel]);
    }
    return list;
}

static void report_values(console *out, const yk_dataset_info *data) {
    double mean[3];
    double deviation[3];
    int channels = find_normalisation(data, mean, deviation);
    const char *start = has_pixels(data) ? "pixels from 0 to 1" : "as they are stored";
    if (channels) {
        console_line(out, "  values      %s, then normalised with mean %s and std %s", start,
                     channels_phrase(mean, channels).text,
                     channels_phrase(deviation, channels).text);
    } else if (data->input_type == YK_F32) {
        console_line(out, "  values      %s, and not normalised", start);
    }
}

static void report_left_out(const setup *work) {
    left_out all = find_left_out(work);
    text line = {0};
    for (int64_t i = 0; i < MIN(all.count, LEFT_OUT_IN_A_LINE); i++) {
        text_add(&line, "%s%s", i ? ", " : "", left_out_at(&all, i));
    }
    end_list(&line, all.count, LEFT_OUT_IN_A_LINE);
    if (all.count > 0) {
        console_line(work->call->out, "  left out    %s", text_string(&line));
    }
    text_free(&line);
}

void data_report(const setup *work) {
    console *out = work->call->out;
    console_line(out, "data in %s", data_path(work));
    report_parts(work);
    report_classes(out, first_part(work));
    report_values(out, first_part(work));
    report_left_out(work);
    if (!work->explains) {
        json_t *event = json_pack("{s:s}", "event", "data");
        json_object_update_new(event, data_report_json(work));
        console_json(out, event);
    }
}
