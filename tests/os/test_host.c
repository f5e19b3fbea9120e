/* What Yoke learns from the operating system, on mock trees; memory types; the disk cache. */
#include "support/scratch.h"
#include "support/testing.h"

#include "base/numbers.h"
#include "hal/unusable_gpus.h"
#include "hal/vulkan/objects.h"
#include "os/disk_cache.h"
#include "os/host_gpus.h"
#include "os/system.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static scratch_name put(const char *root, const char *name, const char *content) {
    scratch_name file = scratch_file(root, name);
    for (char *slash = strchr(file.path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(file.path, 0755);
        *slash = '/';
    }
    write_bytes(file.path, content, strlen(content));
    return file;
}

static void assert_memory_figures(const char *root, uint64_t total, uint64_t available) {
    uint64_t figures[2];
    system_memory_under(root, &figures[0], &figures[1]);
    assert_int_equal(figures[0], total);
    assert_int_equal(figures[1], available);
}

static void memory_is_the_least_of_the_host_and_the_control_groups(void **state) {
    put(*state, "proc/meminfo", "MemTotal:  8000 kB\nMemFree:  10 kB\nMemAvailable:  6000 kB\n");
    assert_memory_figures(*state, 8000 * KIB, 6000 * KIB);

    put(*state, "proc/self/cgroup", "0::/jobs/mine\n");
    put(*state, "sys/fs/cgroup/jobs/mine/memory.max", "max\n");
    put(*state, "sys/fs/cgroup/jobs/memory.max", "5000\n");
    put(*state, "sys/fs/cgroup/jobs/memory.current", "3000\n");
    put(*state, "sys/fs/cgroup/jobs/memory.stat",
        "anon 2300\ninactive_file 500\nactive_file 200\n");
    assert_memory_figures(*state, 5000, 2700);

    put(*state, "proc/self/cgroup", "5:cpu:/other\n4:memory:/docker/unseen\n");
    put(*state, "sys/fs/cgroup/memory/memory.limit_in_bytes", "4000\n");
    put(*state, "sys/fs/cgroup/memory/memory.usage_in_bytes", "4100\n");
    assert_memory_figures(*state, 4000, 0);
}

#define CARD "sys/bus/pci/devices/0000:03:00.0"

static void put_card(const char *root, const char *kind, const char *vendor, const char *driver) {
    put(root, CARD "/class", kind);
    put(root, CARD "/vendor", vendor);
    put(root, CARD "/device", "0x73bf\n");
    scratch_name link = scratch_file(root, CARD "/driver");
    unlink(link.path);
    if (driver) {
        assert_int_equal(symlink(scratch_file("../../drivers", driver).path, link.path), 0);
    }
}

static phrase reachable(const char *root) {
    host_cards cards;
    host_gpus_reachable(root, &cards);
    phrase all = phrase_format("%s", cards.in_rocm_order ? "ROCm:" : "bus:");
    for (const host_card *c = cards.items; c < cards.items + cards.count; c++) {
        all = phrase_format("%s %s %x %llx", all.text, c->pci_address, c->vendor,
                            (unsigned long long)c->unique_id);
    }
    return all;
}

static void an_nvidia_card_is_reachable_through_its_own_node(void **state) {
    put_card(*state, "0x030200\n", "0x10de\n", "nvidia");
    put(*state, "dev/nvidiactl", "");
    put(*state, "dev/nvidia0", "");
    assert_string_equal(reachable(*state).text, "bus:");
    put(*state, "proc/driver/nvidia/gpus/0000:03:00.0/information",
        "Model: \t\t A card\nDevice Minor: \t 2\n");
    assert_string_equal(reachable(*state).text, "bus:");
    put(*state, "dev/nvidia2", "");
    assert_string_equal(reachable(*state).text, "bus: 0000:03:00.0 10de 0");
}

#define NODE(number) "sys/class/kfd/kfd/topology/nodes/" #number "/properties"

static void amd_cards_come_in_the_order_of_their_topology(void **state) {
    put_card(*state, "0x030000\n", "0x1002\n", "amdgpu");
    put(*state, CARD "/drm/renderD128/dev", "");
    assert_string_equal(reachable(*state).text, "bus:");
    put(*state, "dev/dri/renderD128", "");
    assert_string_equal(reachable(*state).text, "bus: 0000:03:00.0 1002 0");

    /* A processor, a card that is withheld, and two cards against the order of the bus. */
    put(*state, NODE(0), "cpu_cores_count 16\nlocation_id 0\ndomain 0\ndrm_render_minor 0\n");
    put(*state, NODE(1), "location_id 1024\ndomain 0\ndrm_render_minor 130\n");
    put(*state, NODE(2),
        "location_id 49417\ndomain 1\ndrm_render_minor 129\nunique_id 18364758544493064720\n");
    put(*state, NODE(10), "location_id 768\ndomain 0\ndrm_render_minor 128\nunique_id 0\n");
    put(*state, "dev/dri/renderD129", "");
    assert_string_equal(reachable(*state).text,
                        "ROCm: 0001:c1:01.1 1002 fedcba9876543210 0000:03:00.0 1002 0");
}

/* An empty `expected` means no line at all. */
static void assert_advice(const char *root, const hal_info *offered, const char *expected) {
    text lines = {0};
    unusable_gpus_describe(root, offered, offered ? 1 : 0, &lines);
    assert_contains(text_string(&lines), expected);
    assert_int_equal(lines.length > 0, *expected != '\0');
    text_free(&lines);
}

static void each_obstacle_to_a_gpu_gets_its_remedy(void **state) {
    put_card(*state, "0x030000\n", "0x1002\n", NULL);
    assert_advice(*state, NULL, "AMD GPU 1002:73bf at 0000:03:00.0: no kernel driver");
    put_card(*state, "0x030000\n", "0x1002\n", "vfio-pci");
    assert_advice(*state, NULL, "bound to the kernel driver vfio-pci; it needs amdgpu");
    put_card(*state, "0x030000\n", "0x1002\n", "amdgpu");
    put(*state, CARD "/drm/renderD129/dev", "226:129\n");
    assert_advice(*state, NULL, "/dev/dri/renderD129 does not exist; in a container");
    put(*state, "dev/dri/renderD129", "");
    assert_advice(*state, NULL, "mesa-vulkan-drivers");

    put_card(*state, "0x030200\n", "0x10de\n", "nvidia");
    assert_advice(*state, NULL, "--gpus all");
    put(*state, "dev/nvidiactl", "");
    assert_advice(*state, NULL, "nvidia-vulkan-icd");
}

static void a_forbidden_node_names_the_group_to_join(void **state) {
    put_card(*state, "0x030000\n", "0x8086\n", "i915");
    put(*state, CARD "/drm/renderD128/dev", "226:128\n");
    assert_int_equal(chmod(put(*state, "dev/dri/renderD128", "").path, 0), 0);
    /* Nothing is forbidden to root, so it looks as an ordinary user. */
    bool is_root = getuid() == 0;
    assert_int_equal(chmod(*state, 0755), 0);
    assert_true(!is_root || setresuid(65534, 65534, 0) == 0);
    text lines = {0};
    unusable_gpus_describe(*state, NULL, 0, &lines);
    assert_true(!is_root || setresuid(0, 0, 0) == 0);
    assert_contains(text_string(&lines), "no permission to open /dev/dri/renderD128");
    assert_contains(text_string(&lines), "usermod -aG ");
    text_free(&lines);
}

static const char *withheld_node;

/* In place of the C library's. It refuses one node as a control group does. */
int access(const char *name, int type) {
    if (withheld_node && strstr(name, withheld_node)) {
        errno = EPERM;
        return -1;
    }
    return faccessat(AT_FDCWD, name, type, 0);
}

static void a_card_that_a_control_group_withholds_is_not_blamed_on_the_setup(void **state) {
    put_card(*state, "0x030000\n", "0x1002\n", "amdgpu");
    put(*state, CARD "/drm/renderD128/dev", "226:128\n");
    put(*state, "dev/dri/renderD128", "");
    withheld_node = "dev/dri/renderD128";
    assert_advice(*state, NULL, "control group withholds it");

    put_card(*state, "0x030200\n", "0x10de\n", "nvidia");
    put(*state, "proc/driver/nvidia/gpus/0000:03:00.0/information", "Device Minor: \t 3\n");
    put(*state, "dev/nvidiactl", "");
    put(*state, "dev/nvidia3", "");
    assert_advice(*state, NULL, "nvidia-vulkan-icd");
    withheld_node = "dev/nvidia3";
    assert_advice(*state, NULL, "control group withholds it");
    withheld_node = NULL;
}

static void offered_gpus_and_other_hardware_get_no_line(void **state) {
    assert_advice(*state, NULL, "");
    put_card(*state, "0x040300\n", "0x1002\n", NULL); /* a card's audio function */
    assert_advice(*state, NULL, "");
    put_card(*state, "0x030000\n", "0x1a03\n", NULL); /* a server's console */
    assert_advice(*state, NULL, "");

    put_card(*state, "0x030000\n", "0x10de\n", "nvidia");
    put(*state, "dev/nvidiactl", "");
    assert_advice(*state, &(hal_info){.pci_address = "0000:03:00.0"}, "");
    assert_advice(*state, &(hal_info){.type = YK_DEVICE_DISCRETE}, "");
    assert_advice(*state, &(hal_info){.pci_address = "0000:04:00.0"}, "0000:03:00.0");
    assert_advice(*state, &(hal_info){.type = YK_DEVICE_CPU}, "0000:03:00.0");
}

static void tensors_get_plain_device_memory_and_staging_gets_cached_memory(void **state) {
    (void)state;
    enum { LOCAL = 1, VISIBLE = 2, COHERENT = 4, CACHED = 8, AMD_UNCACHED = 0xc0 };
    const VkPhysicalDeviceMemoryProperties card = {6,
                                                   {{LOCAL | AMD_UNCACHED},
                                                    {LOCAL | VISIBLE | COHERENT},
                                                    {LOCAL},
                                                    {VISIBLE | COHERENT},
                                                    {VISIBLE | COHERENT | CACHED | AMD_UNCACHED},
                                                    {VISIBLE | CACHED}}};
    assert_int_equal(vulkan_memory_type(&card, 0x3f, MEMORY_FOR_TENSORS), 2);
    assert_int_equal(vulkan_memory_type(&card, 0x3b, MEMORY_FOR_TENSORS), 1);
    assert_int_equal(vulkan_memory_type(&card, 0x3f, MEMORY_FOR_STAGING), 5);
    assert_int_equal(vulkan_memory_type(&card, 0x3f, MEMORY_COHERENT), 3);
    assert_int_equal(vulkan_memory_type(&card, 0x05, MEMORY_FOR_STAGING), NO_MEMORY_TYPE);
}

static disk_cache_key key_of(const char *first, const char *second) {
    return disk_cache_key_of((const char *[]){first, second}, 2);
}

static bool holds(disk_cache_key key, const char *expected) {
    size_t bytes;
    char *data = disk_cache_load(key, &bytes);
    bool found = data != NULL;
    if (found) {
        assert_int_equal(bytes, strlen(expected));
        assert_memory_equal(data, expected, bytes);
    }
    free(data);
    return found;
}

static void the_cache_gives_back_only_intact_entries_of_the_same_key(void **state) {
    setenv("YOKE_CACHE_DIR", "", 1);
    setenv("XDG_CACHE_HOME", scratch_file(*state, "new/home").path, 1);
    disk_cache_store(key_of("ab", "c"), "result", 6);
    assert_true(holds(key_of("ab", "c"), "result"));
    assert_false(holds(key_of("a", "bc"), ""));

    glob_t entries;
    assert_int_equal(glob(scratch_file(*state, "new/home/yoke/*").path, 0, NULL, &entries), 0);
    size_t bytes;
    char *entry = read_bytes(entries.gl_pathv[0], &bytes);
    for (size_t i = 0; i < bytes; i++) {
        write_bytes(entries.gl_pathv[0], entry, i);
        assert_false(holds(key_of("ab", "c"), ""));
        entry[i] ^= 4;
        write_bytes(entries.gl_pathv[0], entry, bytes);
        assert_false(holds(key_of("ab", "c"), ""));
        entry[i] ^= 4;
    }
    free(entry);
    globfree(&entries);
}

static void a_cache_that_cannot_be_written_only_misses(void **state) {
    setenv("YOKE_CACHE_DIR", put(*state, "file", "not a folder").path, 1);
    disk_cache_store(key_of("a", "b"), "result", 6);
    assert_false(holds(key_of("a", "b"), ""));
}

static void *store_often(void *unused) {
    for (int i = 0; i < 200; i++) {
        disk_cache_store(key_of("a", "b"), "result", 6);
    }
    return unused;
}

static void an_entry_stays_readable_while_threads_replace_it(void **state) {
    setenv("YOKE_CACHE_DIR", *state, 1);
    disk_cache_store(key_of("a", "b"), "result", 6);
    pthread_t threads[3];
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        assert_int_equal(pthread_create(&threads[i], NULL, store_often, NULL), 0);
    }
    for (int i = 0; i < 2000; i++) {
        assert_true(holds(key_of("a", "b"), "result"));
    }
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        pthread_join(threads[i], NULL);
    }
    assert_int_equal(scratch_count(*state), 1);
}

static uint64_t bytes_in(const char *folder) {
    glob_t files;
    uint64_t total = 0;
    assert_int_equal(glob(scratch_file(folder, "*").path, 0, NULL, &files), 0);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        struct stat facts;
        assert_int_equal(stat(files.gl_pathv[i], &facts), 0);
        total += (uint64_t)facts.st_size;
    }
    globfree(&files);
    return total;
}

/* Makes an entry look as if it was last used so many seconds after 1970 began. */
static void date_entry(disk_cache_key key, time_t seconds) {
    char path[PATH_MAX];
    assert_true(disk_cache_path(key, path));
    struct timespec times[2] = {{seconds}, {seconds}};
    assert_int_equal(utimensat(AT_FDCWD, path, times, 0), 0);
}

/* Stores 4 MiB in entries that are all newer than 1970's first day, and older than now. */
static void store_four_mebibytes(const char *folder, uint64_t most_bytes) {
    static const char filler[8 * KIB];
    for (int i = 0; i < 512; i++) {
        disk_cache_key key = key_of("filler", phrase_format("%d", i).text);
        assert_true(disk_cache_store(key, filler, sizeof filler));
        date_entry(key, 100000 + i);
        assert_true(i % 64 != 63 || bytes_in(folder) <= most_bytes);
    }
}

static void the_cache_stays_within_its_limit_and_keeps_what_is_used(void **state) {
    setenv("YOKE_CACHE_DIR", *state, 1);
    setenv("YOKE_CACHE_MIB", "1", 1);
    scratch_name stranger = put(*state, "0123.txt", "not an entry");
    assert_int_equal(utimensat(AT_FDCWD, stranger.path, (struct timespec[2]){{1}, {1}}, 0), 0);
    disk_cache_store(key_of("a", "used"), "result", 6);
    disk_cache_store(key_of("a", "unused"), "result", 6);
    date_entry(key_of("a", "used"), 1);
    date_entry(key_of("a", "unused"), 2);
    assert_true(holds(key_of("a", "used"), "result"));
    store_four_mebibytes(*state, MIB);
    assert_true(bytes_in(*state) > MIB / 4);
    assert_true(holds(key_of("a", "used"), "result"));
    assert_false(holds(key_of("a", "unused"), ""));
    assert_int_equal(access(stranger.path, F_OK), 0);

    /* What is known of a large folder of pictures is one entry. */
    static char large[MIB / 2];
    memset(large, 'x', sizeof large - 1);
    disk_cache_store(key_of("a", "large"), large, strlen(large));
    assert_true(holds(key_of("a", "large"), large));
    assert_true(bytes_in(*state) <= MIB);
    unsetenv("YOKE_CACHE_MIB");
}

static void a_profile_is_never_evicted(void **state) {
    setenv("YOKE_CACHE_DIR", *state, 1);
    setenv("YOKE_PROFILE_DIR", *state, 1);
    setenv("YOKE_CACHE_MIB", "1", 1);
    disk_cache_key profile = key_of("a", "profile");
    profile.in_profile = true;
    disk_cache_store(profile, "choices", 7);
    date_entry(profile, 1);
    store_four_mebibytes(*state, UINT64_MAX);
    assert_true(holds(profile, "choices"));
    unsetenv("YOKE_CACHE_MIB");
    unsetenv("YOKE_PROFILE_DIR");
}

int main(void) {
    umask(022);
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(an_nvidia_card_is_reachable_through_its_own_node),
        SCRATCH_TEST(amd_cards_come_in_the_order_of_their_topology),
        SCRATCH_TEST(memory_is_the_least_of_the_host_and_the_control_groups),
        SCRATCH_TEST(each_obstacle_to_a_gpu_gets_its_remedy),
        SCRATCH_TEST(a_forbidden_node_names_the_group_to_join),
        SCRATCH_TEST(a_card_that_a_control_group_withholds_is_not_blamed_on_the_setup),
        SCRATCH_TEST(offered_gpus_and_other_hardware_get_no_line),
        cmocka_unit_test(tensors_get_plain_device_memory_and_staging_gets_cached_memory),
        SCRATCH_TEST(the_cache_gives_back_only_intact_entries_of_the_same_key),
        SCRATCH_TEST(a_cache_that_cannot_be_written_only_misses),
        SCRATCH_TEST(an_entry_stays_readable_while_threads_replace_it),
        SCRATCH_TEST(the_cache_stays_within_its_limit_and_keeps_what_is_used),
        SCRATCH_TEST(a_profile_is_never_evicted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
