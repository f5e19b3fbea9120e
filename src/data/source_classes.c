/* Labelling pictures by the names of classes that are known already. */
#include "data/source.h"

#include "data/part_names.h"

#include <stdlib.h>

typedef struct class_match {
    const name_list *own;
    const name_list *known;
    int32_t *labels; /* of each own class; -1 if it has none yet */
    int32_t *owners; /* of each label, the own class that has it; or -1 */
    int unknown;     /* how many own classes are not known */
    const char *first_unknown;
} class_match;

static yk_status match_by_name(const source_request *request, class_match *match) {
    json_t *index = json_object();
    yk_status status = YK_OK;
    for (int label = 0; label < match->known->count && status == YK_OK; label++) {
        status = class_index_add(index, match->known->items[label], label, request->failure);
    }
    for (int label = 0; label < match->known->count + match->own->count; label++) {
        match->owners[label] = -1;
    }
    for (int i = 0; i < match->own->count; i++) {
        const char *name = match->own->items[i];
        match->labels[i] = request->options.as_release_1 ? names_find(match->known, name)
                                                         : class_index_find(index, name);
        if (match->labels[i] >= 0) {
            match->owners[match->labels[i]] = i;
        } else if (match->unknown++ == 0) {
            match->first_unknown = name;
        }
    }
    json_decref(index);
    return status;
}

/* A renamed folder thus gets its old label back. Further new classes come after the known ones. */
static void fill_vacancies(const source_request *request, const char *path, class_match *match) {
    int label = 0;
    for (int i = 0; i < match->own->count; i++) {
        if (match->labels[i] >= 0) {
            continue;
        }
        while (match->owners[label] >= 0) {
            label++;
        }
        match->labels[i] = label;
        match->owners[label] = i;
        if (label < match->known->count) {
            text message = {0};
            text_add(&message,
                     "%s: the new class \"%s\" takes the label of \"%s\", which is absent", path,
                     match->own->items[i], match->known->items[label]);
            source_notify(request, &message);
        }
    }
}

static yk_status relabel(const source_request *request, const char *path, class_match *match,
                         data_source *source) {
    TRY(match_by_name(request, match));
    if (match->unknown > 0 && request->options.part == YK_PART_TEST) {
        return FAIL(
            request->failure, YK_ERROR_INPUT,
            "%s has the class \"%s\", which is not among the %d classes that the model "
            "was trained on; rename or remove that folder, or name other pictures with --val",
            path, match->first_unknown, match->known->count);
    }
    if (match->unknown == match->own->count ||
        (match->unknown > 0 && request->options.as_release_1)) {
        return YK_OK;
    }
    fill_vacancies(request, path, match);
    name_list names = {0};
    yk_status status = YK_OK;
    for (int label = 0; label < match->known->count + match->unknown && status == YK_OK; label++) {
        int owner = match->owners[label];
        if (owner >= 0 && match->unknown > 0) {
            status = names_add(&names, match->own->items[owner], request->failure);
        } else if (label < match->known->count) {
            status = names_add(&names, match->known->items[label], request->failure);
        }
    }
    for (int i = 0; i < source->picture_labels.count; i++) {
        source->picture_labels.items[i] = match->labels[source->picture_labels.items[i]];
    }
    names_free(&source->class_names);
    source->class_names = names;
    return status;
}

yk_status source_adopt_classes(const source_request *request, const char *path,
                               const name_list *known, data_source *source) {
    size_t own = (size_t)source->class_names.count;
    class_match match = {&source->class_names, known, calloc(own, sizeof(int32_t)),
                         calloc(own + (size_t)known->count, sizeof(int32_t))};
    yk_status status = match.labels && match.owners ? relabel(request, path, &match, source)
                                                    : FAIL_HOST_MEMORY(request->failure);
    free(match.labels);
    free(match.owners);
    return status;
}
