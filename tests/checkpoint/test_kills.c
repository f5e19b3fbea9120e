/* A process that saves without pause is killed at seeded moments. The program runs itself as that
 * process. */
#include "base/random.h"
#include "support/scratch.h"
#include "support/training.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { KILLS = 100, LATEST_MICROSECONDS = 20000, COUNT = 1 << 17, TENSORS = 3 };
static const char *const names[TENSORS] = {"a", "b", "c"};
static float values[COUNT];

/* Every element of a generation, and its extra bytes, hold its number. */
static void save_generation(yk_context *yk, const char *path, int32_t generation) {
    for (int i = 0; i < COUNT; i++) {
        values[i] = (float)generation;
    }
    for (int i = 0; i < TENSORS; i++) {
        assert_ok(yk, yk_parameter_write(yk, names[i], values, YK_F32, YK_SHAPE(COUNT)));
    }
    assert_ok(yk, yk_checkpoint_save(yk, path, &generation, sizeof generation));
}

static int32_t load_generation(yk_context *yk, const char *path) {
    assert_ok(yk, yk_checkpoint_load(yk, path));
    void *extra;
    size_t bytes;
    assert_int_equal(yk_checkpoint_read_extra(path, &extra, &bytes, NULL), YK_OK);
    int32_t generation = *(int32_t *)extra;
    yk_checkpoint_free_extra(extra);
    for (int i = 0; i < COUNT; i++) {
        values[i] = (float)generation;
    }
    for (int i = 0; i < TENSORS; i++) {
        assert_values(yk, names[i], values, COUNT);
    }
    return generation;
}

/* Reports each generation that is on the disk, for as long as anyone listens. */
static int save_for_ever(const char *path) {
    yk_context *yk = open_devices(1, NULL);
    int32_t generation = load_generation(yk, path);
    while (write(STDOUT_FILENO, &generation, sizeof generation) > 0) {
        save_generation(yk, path, ++generation);
    }
    yk_close(yk);
    return EXIT_FAILURE;
}

/* Gives the last generation that the saver reported. */
static int32_t kill_saver_after(const char *path, useconds_t delay) {
    int reports[2];
    assert_int_equal(pipe2(reports, O_CLOEXEC), 0);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, reports[1], STDOUT_FILENO);
    pid_t saver;
    char *arguments[] = {"saver", (char *)path, NULL};
    assert_int_equal(posix_spawn(&saver, "/proc/self/exe", &actions, NULL, arguments, environ), 0);
    posix_spawn_file_actions_destroy(&actions);
    close(reports[1]);
    int32_t reported;
    assert_int_equal(read(reports[0], &reported, sizeof reported), sizeof reported);
    usleep(delay);
    assert_int_equal(kill(saver, SIGKILL), 0);
    int status;
    assert_int_equal(waitpid(saver, &status, 0), saver);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    while (read(reports[0], &reported, sizeof reported) > 0) {
    }
    close(reports[0]);
    return reported;
}

static void the_last_checkpoint_opens_whole_after_every_kill(void **state) {
    scratch_name file = scratch_file(*state, "run");
    yk_context *yk = open_devices(1, NULL);
    save_generation(yk, file.path, 1);
    size_t cut_off = 0;
    for (uint64_t round = 0; round < KILLS; round++) {
        int32_t reported =
            kill_saver_after(file.path, (useconds_t)(random_bits(1, round) % LATEST_MICROSECONDS));
        assert_in_range(load_generation(yk, file.path), reported, reported + 1);
        assert_in_range(scratch_count(*state), 1, 2);
        cut_off += scratch_count(*state) - 1;
    }
    print_message("%zu of %d kills found a save under way\n", cut_off, KILLS);
    assert_true(cut_off > 0);
    save_generation(yk, file.path, 1);
    assert_int_equal(scratch_count(*state), 1);
    yk_close(yk);
}

int main(int count, char **arguments) {
    if (count == 2) {
        return save_for_ever(arguments[1]);
    }
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(the_last_checkpoint_opens_whole_after_every_kill),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
