/* A file is named STEM.yoke-DATE-TIME-NUMBER.checkpoint. Each run has a name of its own, so that it
 * can neither replace another's work nor be stopped by it. */
#include "tools/cli/train/autosave.h"

#include "base/numbers.h"
#include "os/clock.h"
#include "os/folder.h"
#include "os/input.h"
#include "os/output_file.h"
#include "os/system.h"
#include "tools/cli/train/checkpoints.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define NAME_PATTERN "*.yoke-[0-9]*-[0-9]*-[0-9]*.checkpoint"

/* So many of the latest files stay, and as many of those that took the longest to train. By age
 * alone, a few short trials would push out the work of days. */
enum { MOST_FILES = 4, LONGEST_STEM = 160 };

/* Checkpoints may take this part of a run's time. */
#define MOST_COST 0.01

/* Other users can write there too, so the folder must be this user's alone. */
static bool add_temporary_stem(text *path, const char *stem) {
    const char *parent = system_variable("TMPDIR");
    text folder = {0};
    text_add(&folder, "%s/yoke-runs-%u", parent ? parent : "/tmp", (unsigned)geteuid());
    mkdir(text_string(&folder), 0700);
    struct stat facts;
    bool is_own = lstat(text_string(&folder), &facts) == 0 && S_ISDIR(facts.st_mode) &&
                  facts.st_uid == geteuid() && !(facts.st_mode & (S_IWGRP | S_IWOTH));
    if (is_own) {
        text_add(path, "%s/%s", text_string(&folder), stem);
    }
    text_free(&folder);
    return is_own;
}

/* A folder's name may end with slashes, which would put the file inside it. */
static void add_shortened(text *path, const char *weights) {
    char *trimmed = path_copy_trimmed(weights);
    if (trimmed) {
        const char *name = path_name(trimmed);
        text_add(path, "%.*s%.*s", (int)(name - trimmed), trimmed, LONGEST_STEM, name);
    }
    path->failed |= !trimmed;
    free(trimmed);
}

/* Adds the folder and the stem. False if there is no such place. */
static bool add_stem(text *path, const arguments *given, autosave_place place) {
    const char *stem = given->operands[0];
    if (place == AUTOSAVE_TEMPORARY_FOLDER) {
        return add_temporary_stem(path, stem);
    }
    if (place == AUTOSAVE_WORKING_FOLDER) {
        text_add(path, "%s", stem);
        return true;
    }
    if (place == AUTOSAVE_BESIDE_WEIGHTS) {
        const char *weights = given->save ? given->save : given->save_best;
        if (weights) {
            add_shortened(path, weights);
        }
        return weights != NULL;
    }
    const char *state = system_variable("XDG_STATE_HOME");
    const char *home = system_variable("HOME");
    if (state && *state == '/') {
        text_add(path, "%s/yoke/runs/%s", state, stem);
    } else if (home && *home == '/') {
        text_add(path, "%s/.local/state/yoke/runs/%s", home, stem);
    }
    if (path->length > 0 && !path->failed) {
        output_make_folders_above(path->data);
    }
    return path->length > 0;
}

const char *autosave_path(autosave *saves, const invocation *call, autosave_place place) {
    enum { TRIES = 1000 };
    text *path = &saves->paths[place];
    char stamp[32];
    time_t now = time(NULL);
    strftime(stamp, sizeof stamp, "%Y%m%d-%H%M%S", localtime_r(&now, &(struct tm){0}));
    /* The process's number keeps apart the hosts that share a folder but not its locks. */
    for (int i = 0; call->launch->rank == 0 && path->length == 0 && i < TRIES; i++) {
        if (!add_stem(path, call->given, place)) {
            break;
        }
        text_add(path, ".yoke-%s-%d.checkpoint", stamp, (int)getpid() + i);
        if (path->failed || input_exists(path->data) ||
            claims_add(&saves->claims, path->data, NULL) != YK_OK) {
            text_free(path);
        }
    }
    return text_string(path);
}

typedef struct earlier_file {
    const char *path;
    double merits[2]; /* when it was written, and how long its run had trained */
} earlier_file;

typedef LIST(earlier_file) earlier_files;

static bool stays(const earlier_files *files, int index) {
    for (int merit = 0; merit < 2; merit++) {
        double own = files->items[index].merits[merit];
        int better = 0;
        for (int i = 0; i < files->count; i++) {
            double other = files->items[i].merits[merit];
            better += other > own || (other == own && i > index);
        }
        if (better < MOST_FILES) {
            return true;
        }
    }
    return false;
}

/* Whether this command reads the file, or another run still writes it. */
static bool is_in_use(const char *path, const arguments *given) {
    claim_list probe = {0};
    bool claimed = claims_add(&probe, path, NULL) != YK_OK;
    claims_release(&probe);
    return claimed || (given->resume && input_is_same(path, given->resume)) ||
           (given->init && input_is_same(path, given->init));
}

/* A run that is killed while it writes leaves a part, which no later run would write again. */
static void remove_if_abandoned_part(const char *path) {
    if (fnmatch(NAME_PATTERN ".yoke-*.part", path_name(path), 0) == 0) {
        output_file_remove_abandoned(path);
    }
}

static size_t stem_length(const char *name) {
    size_t length = 0;
    for (const char *mark = name; (mark = strstr(mark, ".yoke-")); mark++) {
        length = (size_t)(mark - name);
    }
    return length;
}

/* Outside the state folder each stem has its own limit, since the runs of a sweep share a folder.
 */
static bool is_rival(const char *name, const char *own_name, autosave_place place) {
    return fnmatch(NAME_PATTERN, name, 0) == 0 &&
           (place == AUTOSAVE_STATE_FOLDER || (stem_length(name) == stem_length(own_name) &&
                                               strncmp(name, own_name, stem_length(name)) == 0));
}

static void remove_excess(const name_list *paths, const char *own, const arguments *given,
                          autosave_place place) {
    earlier_files files = {0};
    for (int i = 0; i < paths->count; i++) {
        const char *path = paths->items[i];
        struct stat facts;
        remove_if_abandoned_part(path);
        if (is_rival(path_name(path), path_name(own), place) && stat(path, &facts) == 0) {
            double written = (double)facts.st_mtim.tv_sec + 1e-9 * (double)facts.st_mtim.tv_nsec;
            const earlier_file file = {path, {written, checkpoint_training_seconds(path)}};
            (void)LIST_TRY_ADD(files, file);
        }
    }
    for (int i = 0; i < files.count; i++) {
        if (!stays(&files, i) && !is_in_use(files.items[i].path, given)) {
            unlink(files.items[i].path);
        }
    }
    free(files.items);
}

static void remove_own(const autosave *saves, autosave_place except) {
    for (autosave_place place = 0; place < AUTOSAVE_PLACES; place++) {
        if (place != except && saves->paths[place].length > 0) {
            unlink(saves->paths[place].data);
        }
    }
}

void autosave_tidy(const autosave *saves, const invocation *call, autosave_place place) {
    const char *own = text_string(&saves->paths[place]);
    if (!*own) {
        return;
    }
    remove_own(saves, place);
    text folder = {0};
    text_add(&folder, "%.*s.", (int)(path_name(own) - own), own);
    folder_listing listing;
    if (folder_list(text_string(&folder), &listing, NULL) == YK_OK) {
        remove_excess(&listing.files, own, call->given, place);
    }
    folder_listing_free(&listing);
    text_free(&folder);
}

void autosave_discard(const autosave *saves) {
    remove_own(saves, AUTOSAVE_PLACES);
}

void autosave_schedule(autosave *saves, const arguments *given, double cost) {
    saves->due_at = clock_seconds() + MAX(given->checkpoint_seconds, cost / MOST_COST);
}

void autosave_free(autosave *saves) {
    for (autosave_place place = 0; place < AUTOSAVE_PLACES; place++) {
        text_free(&saves->paths[place]);
    }
    claims_release(&saves->claims);
}
