#include "data/layout.h"

#include "os/input.h"

#include <string.h>

/* An IDX part is two files, each of which may be there both packed and unpacked. */
static bool belongs_to(const char *entry, const text *part) {
    const char *path = text_string(part);
    size_t length = strlen(entry);
    size_t prefix = part_name_idx_prefix(path_name(entry));
    return (strncmp(path, entry, length) == 0 && (!path[length] || path[length] == '/')) ||
           (prefix && prefix == part_name_idx_prefix(path_name(path)) &&
            strncmp(path_name(entry), path_name(path), prefix) == 0);
}

static yk_status leave_out(const layout_request *request, const name_list *entries,
                           data_layout *layout) {
    const char *chosen = request->options->test_path;
    for (int i = 0; i < entries->count; i++) {
        const char *entry = entries->items[i];
        if (!belongs_to(entry, &layout->training) && !belongs_to(entry, &layout->held_out) &&
            names_find(&layout->training_shards, entry) < 0 &&
            names_find(&layout->held_out_shards, entry) < 0 &&
            !(chosen && input_is_same(entry, chosen))) {
            TRY(names_add(&layout->left_out, entry, request->failure));
        }
    }
    return YK_OK;
}

yk_status layout_leave_out_rest(const layout_request *request, const folder_listing *folder,
                                data_layout *layout) {
    TRY(leave_out(request, &folder->folders, layout));
    return leave_out(request, &folder->files, layout);
}

yk_status layout_look_inside(const layout_request *request, const folder_listing *folder,
                             const char *entry, data_layout *layout) {
    layout_request inner = *request;
    inner.path = entry;
    TRY(data_layout_find(&inner, layout));
    return layout_leave_out_rest(request, folder, layout);
}

/* As Hugging Face's repositories have their files in data/. */
static bool wraps_files(const folder_listing *folder) {
    folder_listing inner = {0};
    bool wraps = folder->folders.count == 1 &&
                 folder_list(folder->folders.items[0], &inner, NULL) == YK_OK &&
                 layout_has_files(&inner, false) && !layout_has_pictures(folder);
    folder_listing_free(&inner);
    return wraps;
}

static yk_status find_in_folder(const layout_request *request, const folder_listing *folder,
                                data_layout *layout) {
    if (request->options->as_release_1) {
        return layout_find_as_release_1(request, folder, layout);
    }
    bool has_files = layout_has_files(folder, true) ||
                     (layout_has_files(folder, false) && !layout_has_pictures(folder));
    if (has_files) {
        return layout_find_files(request, folder, layout);
    }
    return wraps_files(folder)
               ? layout_look_inside(request, folder, folder->folders.items[0], layout)
               : layout_find_pictures(request, folder, layout);
}

yk_status data_layout_find(const layout_request *request, data_layout *layout) {
    *layout = (data_layout){0};
    yk_status status = YK_OK;
    if (input_is_folder(request->path)) {
        folder_listing folder;
        status = folder_list(request->path, &folder, request->failure);
        if (status == YK_OK) {
            status = find_in_folder(request, &folder, layout);
        }
        folder_listing_free(&folder);
    } else {
        text_add(&layout->training, "%s", request->path);
    }
    bool failed = layout->training.failed || layout->held_out.failed || layout->doubtful.failed;
    return failed ? FAIL_HOST_MEMORY(request->failure) : status;
}

void data_layout_free(data_layout *layout) {
    text_free(&layout->training);
    text_free(&layout->held_out);
    text_free(&layout->doubtful);
    names_free(&layout->left_out);
    names_free(&layout->training_shards);
    names_free(&layout->held_out_shards);
}

const name_list *data_layout_shards(const data_layout *layout, const char *path) {
    if (path == layout->training.data) {
        return &layout->training_shards;
    }
    return path == layout->held_out.data ? &layout->held_out_shards : NULL;
}
