/* Contexts and processes side by side, and what can happen to the cache that they share. */
#include "support/contexts.h"
#include "support/scratch.h"
#include "support/testing.h"
#include "support/tiny_run.h"

#include "base/numbers.h"
#include "base/text.h"

#include <fcntl.h>
#include <glob.h>
#include <linux/capability.h>
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STEPS = 3, ROWS = 6 };

typedef struct run {
    phrase devices;
    yk_failure failure;
    tiny_weights weights;
} run;

static yk_status train_on(yk_context *yk, tiny_weights *weights) {
    yk_optimizer *optimizer;
    TRY(tiny_optimizer(yk, &optimizer));
    for (int step = 0; step < STEPS; step++) {
        TRY(tiny_step(yk, optimizer, ROWS));
    }
    return tiny_read(yk, weights);
}

static void *train(void *argument) {
    run *r = argument;
    yk_context *yk;
    if (yk_open(YK_OPTIONS(yk_options, .devices = r->devices.text), &yk, &r->failure) == YK_OK &&
        train_on(yk, &r->weights) != YK_OK) {
        failure_set(&r->failure, YK_ERROR_DEVICE, "%s", yk_error(yk));
    }
    yk_close(yk);
    return NULL;
}

static run on_two_devices(void) {
    return (run){phrase_format("%s,%s", test_device(), test_device())};
}

static tiny_weights checked_weights(const run *r) {
    assert_string_equal(r->failure.message, "");
    assert_close("weights", r->weights.values, tiny_expected(STEPS).values, TINY_FEATURES, 1e-6);
    return r->weights;
}

static tiny_weights train_with_cache(const char *folder) {
    setenv("YOKE_CACHE_DIR", folder, 1);
    run r = on_two_devices();
    train(&r);
    return checked_weights(&r);
}

static void assert_same_bits(tiny_weights a, tiny_weights b) {
    assert_memory_equal(&a, &b, sizeof a);
}

static glob_t list_entries(const char *folder) {
    glob_t entries;
    assert_int_equal(glob(scratch_file(folder, "*").path, 0, NULL, &entries), 0);
    for (size_t i = 0; i < entries.gl_pathc; i++) {
        assert_null(strchr(strrchr(entries.gl_pathv[i], '/'), '.')); /* none is half written */
    }
    return entries;
}

static void contexts_in_two_threads_fill_one_cache(void **state) {
    setenv("YOKE_CACHE_DIR", *state, 1);
    run runs[] = {on_two_devices(), on_two_devices()};
    pthread_t threads[COUNT_OF(runs)];
    for (size_t i = 0; i < COUNT_OF(runs); i++) {
        assert_int_equal(pthread_create(&threads[i], NULL, train, &runs[i]), 0);
    }
    for (size_t i = 0; i < COUNT_OF(runs); i++) {
        pthread_join(threads[i], NULL);
    }
    tiny_weights alone = train_with_cache(*state);
    assert_same_bits(checked_weights(&runs[0]), alone);
    assert_same_bits(checked_weights(&runs[1]), alone);
}

/* Each is this program again, with the file for its result. */
static void two_processes_fill_one_cache(void **state) {
    scratch_name cache = scratch_file(*state, "cache");
    setenv("YOKE_CACHE_DIR", cache.path, 1);
    scratch_name results[] = {scratch_file(*state, "a"), scratch_file(*state, "b")};
    pid_t children[COUNT_OF(results)];
    for (size_t i = 0; i < COUNT_OF(results); i++) {
        char *words[] = {"test_sharing", results[i].path, NULL};
        assert_int_equal(posix_spawn(&children[i], "/proc/self/exe", NULL, NULL, words, environ),
                         0);
    }
    for (size_t i = 0; i < COUNT_OF(results); i++) {
        int status = -1;
        waitpid(children[i], &status, 0);
        assert_int_equal(status, 0);
    }
    glob_t entries = list_entries(cache.path);
    globfree(&entries);
    tiny_weights alone = train_with_cache(cache.path);
    for (size_t i = 0; i < COUNT_OF(results); i++) {
        run *theirs = (run *)read_bytes(results[i].path, NULL);
        assert_same_bits(checked_weights(theirs), alone);
        free(theirs);
    }
}

typedef enum damage { FLIPPED, CUT, EMPTY, SWAPPED, FOLDER, PIPE, DAMAGE_COUNT } damage;

static void damage_entry(const char *path, const char *other_path, damage kind) {
    size_t bytes;
    char *data = read_bytes(kind == SWAPPED ? other_path : path, &bytes);
    data[bytes - 1] ^= kind == FLIPPED ? 1 : 0;
    write_bytes(path, data, kind == EMPTY ? 0 : kind == CUT ? bytes - 1 : bytes);
    free(data);
    if (kind == FOLDER || kind == PIPE) {
        assert_int_equal(unlink(path), 0);
        assert_int_equal(kind == FOLDER ? mkdir(path, 0700) : mkfifo(path, 0600), 0);
    }
}

static ino_t inode_of(const char *path) {
    struct stat facts;
    assert_int_equal(stat(path, &facts), 0);
    return facts.st_ino;
}

/* The second run makes PoCL's binaries, if the first has not. */
static void a_damaged_cache_changes_no_bit_and_is_mended(void **state) {
    tiny_weights cold = train_with_cache(*state);
    assert_same_bits(train_with_cache(*state), cold);
    glob_t entries = list_entries(*state);
    assert_true(entries.gl_pathc >= 2);
    for (size_t first = 0; first < DAMAGE_COUNT; first += entries.gl_pathc - 1) {
        size_t count = MIN(entries.gl_pathc - 1, DAMAGE_COUNT - first);
        int holders[DAMAGE_COUNT]; /* so that no new file gets an old one's inode */
        ino_t damaged[DAMAGE_COUNT];
        for (size_t i = 0; i < count; i++) {
            damage_entry(entries.gl_pathv[i + 1], entries.gl_pathv[0], (damage)(first + i));
            holders[i] = open(entries.gl_pathv[i + 1], O_PATH | O_CLOEXEC);
            damaged[i] = inode_of(entries.gl_pathv[i + 1]);
        }
        assert_same_bits(train_with_cache(*state), cold);
        for (size_t i = 0; i < count; i++) {
            assert_true(inode_of(entries.gl_pathv[i + 1]) != damaged[i]);
            close(holders[i]);
        }
    }
    globfree(&entries);
}

/* Makes permissions hold for root too, on this thread and those that it starts. */
static void obey_permissions(bool obey) {
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
    assert_int_equal(syscall(SYS_capget, &header, sets), 0);
    uint32_t overriding = CAP_TO_MASK(CAP_DAC_OVERRIDE) | CAP_TO_MASK(CAP_DAC_READ_SEARCH);
    sets[0].effective = sets[0].permitted & ~(obey ? overriding : 0);
    assert_int_equal(syscall(SYS_capset, &header, sets), 0);
}

static void a_read_only_or_missing_cache_changes_no_bit(void **state) {
    scratch_name cache = scratch_file(*state, "not/yet/there");
    tiny_weights cold = train_with_cache(cache.path);
    glob_t entries = list_entries(cache.path);
    assert_int_equal(unlink(entries.gl_pathv[0]), 0);
    assert_int_equal(chmod(entries.gl_pathv[1], 0), 0);
    assert_int_equal(chmod(cache.path, 0500), 0);

    obey_permissions(true);
    tiny_weights read_only = train_with_cache(cache.path);
    tiny_weights missing = train_with_cache(scratch_file(cache.path, "forbidden").path);
    obey_permissions(false);
    assert_int_equal(chmod(cache.path, 0700), 0);

    assert_int_equal(scratch_count(cache.path), entries.gl_pathc - 1);
    assert_same_bits(read_only, cold);
    assert_same_bits(missing, cold);
    globfree(&entries);
}

int main(int argc, char **argv) {
    if (argc == 2) {
        run r = on_two_devices();
        train(&r);
        write_bytes(argv[1], &r, sizeof r);
        return 0;
    }
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(contexts_in_two_threads_fill_one_cache),
        SCRATCH_TEST(two_processes_fill_one_cache),
        SCRATCH_TEST(a_damaged_cache_changes_no_bit_and_is_mended),
        SCRATCH_TEST(a_read_only_or_missing_cache_changes_no_bit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
