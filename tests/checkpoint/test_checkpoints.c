/* Checkpoint files: the format, damage, and saves that fail. */
#include "base/numbers.h"
#include "base/text.h"
#include "os/output_file.h"
#include "support/scratch.h"
#include "support/training.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

enum { HEADER_BYTES = 40, WORD = 8 };

/* The library's calls come here, so that a test can count them, or have the disk fill up late. */
static struct {
    int files;
    int folders;
    bool fails;
} syncs;

int fsync(int fd) {
    struct stat facts;
    fstat(fd, &facts);
    *(S_ISDIR(facts.st_mode) ? &syncs.folders : &syncs.files) += 1;
    errno = ENOSPC;
    return syncs.fails ? -1 : 0;
}

static scratch_name of_version(int version) {
    const char *folder = getenv("YOKE_TEST_DATA");
    return scratch_file(folder ? folder : "tests/data",
                        phrase_format("version%d.checkpoint", version).text);
}

/* With the optimizers of tests/reference/make_checkpoint.py. */
static yk_context *open_for_version1(int devices, yk_optimizer *optimizers[2]) {
    yk_context *yk = open_devices(devices, NULL);
    optimizers[0] =
        create_optimizer(yk, YK_OPTIONS(yk_optimizer_options, .kind = YK_ADAM, .parameters = "a",
                                        .learning_rate = 0.5, .warmup_updates = 8));
    optimizers[1] = create_optimizer(
        yk, YK_OPTIONS(yk_optimizer_options, .kind = YK_SGD, .parameters = "b", .momentum = 0.5));
    assert_ok(yk, yk_set_loss_scaling(yk, YK_OPTIONS(yk_loss_scaling_options, .growth_steps = 2)));
    return yk;
}

static uint64_t word_at(const char *bytes, size_t offset) {
    uint64_t word;
    memcpy(&word, bytes + offset, WORD);
    return word;
}

/* All but the placement, which ends the index and describes this machine. */
static void assert_same_state_as_version1(const char *path) {
    size_t size;
    size_t expected_size;
    char *bytes = read_bytes(path, &size);
    char *expected = read_bytes(of_version(1).path, &expected_size);
    size_t tail = word_at(expected, 32) + WORD;
    assert_memory_equal(bytes + HEADER_BYTES + WORD, expected + HEADER_BYTES + WORD,
                        word_at(expected, 16) - 1);
    assert_memory_equal(bytes + size - tail, expected + expected_size - tail, tail);
    free(bytes);
    free(expected);
}

static float fourth_adam_step(double weight, double gradient, double first, double second) {
    first = (0.9 * first + 0.1 * gradient) / (1 - pow(0.9, 4));
    second = (0.999 * second + 0.001 * gradient * gradient) / (1 - pow(0.999, 4));
    return (float)(weight - 0.5 * 4 / 8 * first / (sqrt(second) + 1e-8));
}

static void a_version_1_file_opens_and_goes_on(void **state) {
    yk_optimizer *optimizers[2];
    yk_context *yk = open_for_version1(2, optimizers);
    assert_ok(yk, yk_checkpoint_load(yk, of_version(1).path));
    scratch_name copy = scratch_file(*state, "copy");
    assert_ok(yk, yk_checkpoint_save(yk, copy.path, "epoch 2", 7));
    assert_same_state_as_version1(copy.path);

    float kept[6];
    uint16_t half;
    int32_t count;
    yk_step_begin(yk);
    yk_update(optimizers[0]);
    yk_minimize(optimizers[1],
                yk_sum(yk_parameter(yk, "b.weight", YK_SHAPE(1, 2), NULL), YK_ALL_AXES));
    yk_fetch(yk_kept(yk, "state", YK_NO_TENSOR), kept, sizeof kept);
    yk_fetch(yk_kept(yk, "half", YK_NO_TENSOR), &half, sizeof half);
    assert_ok(yk, yk_step_end(yk));
    assert_close("state", kept, (float[]){1, 2, 3, 4, 5, 6}, 6, 0);
    assert_int_equal(half, 0x4040);
    assert_values(yk, "a.weight",
                  (float[]){fourth_adam_step(1, 0.5, 0.25, 0.125), fourth_adam_step(-2, 4, -1, 2)},
                  2);
    assert_values(yk, "b.weight", (float[]){3 - 0.25F * 5, 4 + 0.25F * 3}, 2);
    assert_ok(yk, yk_parameter_read(yk, "count", &count, sizeof count));
    assert_int_equal(count, -7);
    assert_int_equal(yk_optimizer_update_count(optimizers[1]), 6);
    assert_int_equal(yk_loss_scale(yk), 1024);
    yk_close(yk);
}

/* With both betas at 0, amsgrad's update is the gradient over the largest gradient so far. */
static void assert_amsgrad_goes_on(yk_context *yk, int version) {
    yk_optimizer *optimizer =
        create_optimizer(yk, YK_OPTIONS(yk_optimizer_options, .kind = YK_ADAM, .amsgrad = true,
                                        .learning_rate = 1, .beta1 = YK_ZERO, .beta2 = YK_ZERO));
    assert_ok(yk, yk_checkpoint_load(yk, of_version(version).path));
    yk_step_begin(yk);
    yk_minimize(optimizer, yk_sum(yk_parameter(yk, "w", YK_SHAPE(1), NULL), YK_ALL_AXES));
    assert_ok(yk, yk_step_end(yk));
    assert_values(yk, "w", (float[]){1 - 1.0F / 8}, 1);
}

static void a_version_2_file_opens_and_goes_on(void **state) {
    (void)state;
    yk_context *yk = open_devices(2, NULL);
    assert_amsgrad_goes_on(yk, 2);
    yk_close(yk);
}

static void a_version_3_file_opens_on_its_base_and_goes_on(void **state) {
    scratch_name base = scratch_file(*state, "base.safetensors");
    write_safetensors(base.path,
                      "{\"base\":{\"dtype\":\"BF16\",\"shape\":[1,2],\"data_offsets\":[0,4]}}",
                      (uint16_t[]){0xC040, 0x3F00}, 4);
    yk_context *yk = open_devices(2, NULL);
    assert_ok(yk, yk_weights_load(yk, base.path,
                                  YK_OPTIONS(yk_weights_options, .storage = YK_STORE_AS_IN_FILE,
                                             .used_later = true)));
    assert_amsgrad_goes_on(yk, 3);
    assert_values(yk, "base", (float[]){-3, 0.5F}, 2);
    assert_values(yk, "f32", (float[]){0.1F}, 1);
    assert_values(yk, "f16", (float[]){1 + 0x1p-10F}, 1);
    assert_values(yk, "bf16", (float[]){65536}, 1);
    assert_values(yk, "nf4", (float[]){-2.5F, 2.5F, 0, -2.5F}, 4);
    assert_int_equal(yk_parameter_find(yk, "nf4")->storage, YK_STORE_NF4);
    yk_close(yk);
}

static void extra_bytes_can_be_read_without_a_context(void **state) {
    void *extra;
    size_t bytes;
    yk_failure failure;
    assert_int_equal(yk_checkpoint_read_extra(of_version(1).path, &extra, &bytes, &failure), YK_OK);
    assert_int_equal(bytes, 7);
    assert_string_equal(extra, "epoch 2");
    yk_checkpoint_free_extra(extra);
    assert_int_equal(yk_checkpoint_read_extra(*state, &extra, &bytes, &failure), YK_ERROR_INPUT);
    assert_contains(failure.message, "it is a folder");
    assert_null(extra);
}

static void assert_load_refused(yk_context *yk, const char *path, const char *words) {
    assert_int_equal(yk_checkpoint_load(yk, path), YK_ERROR_INPUT);
    assert_contains(yk_error(yk), path);
    assert_contains(yk_error(yk), words);
}

static void seal(char *part, size_t bytes) {
    memcpy(part + bytes, &(uint64_t){XXH64(part, bytes, 0)}, WORD);
}

static void every_flipped_bit_and_every_cut_is_refused_and_changes_nothing(void **state) {
    yk_context *yk = open_for_version1(1, (yk_optimizer *[2]){0});
    assert_ok(yk, yk_parameter_write(yk, "a.weight", (float[]){8, 9}, YK_F32, YK_SHAPE(2)));
    scratch_name before = scratch_file(*state, "before");
    scratch_name file = scratch_file(*state, "damaged");
    assert_ok(yk, yk_checkpoint_save(yk, before.path, NULL, 0));
    size_t size;
    char *bytes = read_bytes(of_version(1).path, &size);
    size_t tensors = size - WORD - word_at(bytes, 32);
    for (size_t at = 0; at < size; at++) {
        unsigned char *byte = (unsigned char *)bytes + at;
        *byte ^= (unsigned char)(1U << at % 8);
        write_bytes(file.path, bytes, size);
        assert_load_refused(yk, file.path,
                            at < WORD                  ? "is not a Yoke checkpoint"
                            : at < HEADER_BYTES + WORD ? "the checksum of its header"
                            : at < tensors             ? "the checksum of its index"
                                                       : "the checksum of its tensors");
        *byte ^= (unsigned char)(1U << at % 8);
        write_bytes(file.path, bytes, at);
        assert_load_refused(yk, file.path, "is cut short");
    }
    write_bytes(file.path, bytes, size + 1);
    assert_load_refused(yk, file.path, "is too long");
    bytes[WORD] = 4;
    seal(bytes, HEADER_BYTES);
    write_bytes(file.path, bytes, size);
    assert_load_refused(yk, file.path, "has the format version 4");
    assert_ok(yk, yk_checkpoint_save(yk, file.path, NULL, 0));
    assert_true(same_bytes(file.path, before.path));
    free(bytes);
    yk_close(yk);
}

/* As from a faulty writer. Some changes are legal, such as another seed or name. */
static void a_wrong_index_with_a_right_checksum_loads_whole_or_not_at_all(void **state) {
    scratch_name file = scratch_file(*state, "odd");
    size_t size;
    char *bytes = read_bytes(of_version(1).path, &size);
    char *index = bytes + HEADER_BYTES + WORD;
    size_t index_bytes = word_at(bytes, 16);
    yk_context *yk = open_for_version1(1, (yk_optimizer *[2]){0});
    assert_ok(yk, yk_checkpoint_load(yk, of_version(1).path));
    size_t malformed = 0;
    for (size_t at = 0; at < index_bytes; at++) {
        char *byte = index + at;
        char original = *byte;
        *byte = (char)(original + (int[]){1, -1, 0x40}[at % 3]);
        seal(index, index_bytes + word_at(bytes, 24));
        write_bytes(file.path, bytes, size);
        *byte = original;
        yk_status status = yk_checkpoint_load(yk, file.path);
        assert_true(status == YK_OK || status == YK_ERROR_INPUT);
        malformed += status != YK_OK && strstr(yk_error(yk), "is malformed");
        yk_step_begin(yk);
        assert_ok(yk, yk_step_end(yk));
    }
    assert_true(malformed > index_bytes / 2);
    free(bytes);
    yk_close(yk);
}

static void a_checkpoint_of_another_model_is_refused(void **state) {
    (void)state;
    yk_context *yk = open_devices(1, NULL);
    create_adamw(yk);
    assert_load_refused(yk, of_version(1).path, "has 2 optimizers, and the context has 1");
    sgd(yk, 1, NULL);
    assert_load_refused(yk, of_version(1).path, "optimizer 1 is adam in the checkpoint");
    yk_close(yk);

    yk = open_for_version1(1, (yk_optimizer *[2]){0});
    assert_ok(yk, yk_parameter_write(yk, "b.weight", &(float){1}, YK_F32, YK_SHAPE(1)));
    assert_load_refused(yk, of_version(1).path, "\"b.weight\" is f32 [1, 2] there, but f32 [1]");
    assert_int_equal(yk_parameter_count(yk), 1);
    assert_ok(yk, yk_parameter_write(yk, "c.weight", &(float){1}, YK_F32, YK_SHAPE(1)));
    assert_load_refused(yk, of_version(1).path, "lacks \"c.weight\"");
    yk_step_begin(yk);
    assert_int_equal(yk_checkpoint_load(yk, of_version(1).path), YK_ERROR_ARGUMENT);
    assert_contains(yk_error(yk), "yk_checkpoint_load is for use between steps");
    yk_close(yk);
}

/* The parameter fits the budget, but not with Adam's moments. */
static void a_load_that_fails_halfway_blocks_steps_and_saves_until_one_succeeds(void **state) {
    enum { COUNT = 1 << 20 };
    scratch_name small = scratch_file(*state, "small");
    scratch_name large = scratch_file(*state, "large");
    yk_context *yk = open_devices(1, NULL);
    yk_optimizer *adamw = create_adamw(yk);
    for (int trains = 0; trains < 2; trains++) {
        yk_step_begin(yk);
        yk_tensor w = yk_parameter(yk, "w", YK_SHAPE(COUNT), NULL);
        if (trains) {
            yk_set_gradient(w, w);
            yk_update(adamw);
        }
        assert_ok(yk, yk_step_end(yk));
        assert_ok(yk, yk_checkpoint_save(yk, trains ? large.path : small.path, NULL, 0));
    }
    yk_close(yk);

    yk = open_devices(1, YK_OPTIONS(yk_options, .max_memory_bytes = 10 * MIB));
    create_adamw(yk);
    assert_int_equal(yk_checkpoint_load(yk, large.path), YK_ERROR_MEMORY);
    assert_int_equal(yk_checkpoint_save(yk, large.path, NULL, 0), YK_ERROR_INPUT);
    assert_int_equal(yk_weights_save(yk, large.path, NULL), YK_ERROR_INPUT);
    yk_step_begin(yk);
    assert_int_equal(yk_step_end(yk), YK_ERROR_INPUT);
    assert_contains(yk_error(yk), "load one again");
    assert_ok(yk, yk_checkpoint_load(yk, small.path));
    assert_ok(yk, yk_checkpoint_save(yk, large.path, NULL, 0));
    assert_true(same_bytes(small.path, large.path));
    yk_close(yk);
}

static yk_status save_within(yk_context *yk, const char *path, rlim_t room) {
    struct rlimit usual;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
    signal(SIGXFSZ, SIG_IGN);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){room, usual.rlim_max}), 0);
    yk_status status = yk_checkpoint_save(yk, path, "epoch 3", 7);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &usual), 0);
    return status;
}

static void a_disk_that_fills_at_any_point_leaves_the_last_checkpoint(void **state) {
    yk_context *yk = open_for_version1(1, (yk_optimizer *[2]){0});
    scratch_name file = scratch_file(*state, "run");
    assert_ok(yk, yk_checkpoint_load(yk, of_version(1).path));
    syncs.files = syncs.folders = 0;
    assert_ok(yk, yk_checkpoint_save(yk, file.path, "epoch 2", 7));
    assert_true(syncs.files == 1 && syncs.folders == 1);
    size_t size;
    char *last = read_bytes(file.path, &size);
    for (size_t room = size % 7; room <= size; room += 7) {
        syncs.fails = room == size;
        yk_status status = save_within(yk, file.path, room);
        syncs.fails = false;
        assert_int_equal(status, YK_ERROR_OUTPUT);
        assert_contains(yk_error(yk), strerror(room == size ? ENOSPC : EFBIG));
        size_t size_now;
        char *now = read_bytes(file.path, &size_now);
        assert_int_equal(size_now, size);
        assert_memory_equal(now, last, size);
        free(now);
        assert_int_equal(scratch_count(*state), 1);
    }
    assert_ok(yk, save_within(yk, file.path, size));
    free(last);
    yk_close(yk);
}

static void a_writer_removes_abandoned_temporary_files_but_not_live_ones(void **state) {
    scratch_name file = scratch_file(*state, "run");
    write_bytes(scratch_file(*state, "run.yoke-0.part").path, "stale", 5);
    output_file *writers[2];
    for (int i = 0; i < 2; i++) {
        assert_int_equal(output_file_open(file.path, &writers[i], NULL), YK_OK);
        assert_int_equal(output_file_write(writers[i], i ? "b" : "a", 1, NULL), YK_OK);
    }
    for (int i = 0; i < 2; i++) {
        assert_int_equal(output_file_close(writers[i], YK_OK, NULL), YK_OK);
        char *content = read_bytes(file.path, NULL);
        assert_string_equal(content, i ? "b" : "a");
        free(content);
    }
    assert_int_equal(scratch_count(*state), 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_version_1_file_opens_and_goes_on),
        cmocka_unit_test(a_version_2_file_opens_and_goes_on),
        SCRATCH_TEST(a_version_3_file_opens_on_its_base_and_goes_on),
        SCRATCH_TEST(extra_bytes_can_be_read_without_a_context),
        SCRATCH_TEST(every_flipped_bit_and_every_cut_is_refused_and_changes_nothing),
        SCRATCH_TEST(a_wrong_index_with_a_right_checksum_loads_whole_or_not_at_all),
        cmocka_unit_test(a_checkpoint_of_another_model_is_refused),
        SCRATCH_TEST(a_load_that_fails_halfway_blocks_steps_and_saves_until_one_succeeds),
        SCRATCH_TEST(a_disk_that_fills_at_any_point_leaves_the_last_checkpoint),
        SCRATCH_TEST(a_writer_removes_abandoned_temporary_files_but_not_live_ones),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
