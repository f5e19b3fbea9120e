/* Which cards the vendors' variables leave to a job, on described hosts. */
#include "base/numbers.h"
#include "devices/visibility.h"
#include "support/testing.h"

#include <string.h>

enum { MAX_DEVICES = 12 };

#define NVIDIA PCI_VENDOR_NVIDIA
#define AMD PCI_VENDOR_AMD
#define INTEL PCI_VENDOR_INTEL

/* A device's id is a letter, so that a choice reads as a word. */
#define DEVICE(in, letter, maker, by, ...) \
    { .api = in, .id = letter, .vendor = maker, .driver = by, __VA_ARGS__ }
#define AT(bus) .pci_address = "0000:" #bus ":00.0"
#define VULKAN(letter, maker, ...) DEVICE(HAL_VULKAN, letter, maker, "Vulkan", __VA_ARGS__)
#define RUSTICL(letter, ...) \
    { HAL_OPENCL, .id = letter, .driver = "rusticl 25.0", .vendor = __VA_ARGS__ }
#define CUDA_CL(letter, ...) DEVICE(HAL_OPENCL, letter, NVIDIA, "NVIDIA CUDA 550.54", __VA_ARGS__)
#define ROCM_CL(letter, ...)                                                                  \
    DEVICE(HAL_OPENCL, letter, AMD, "AMD Accelerated Parallel Processing 3614.0 (HSA1.1,LC)", \
           __VA_ARGS__)
#define INTEL_CL(letter, ...) \
    DEVICE(HAL_OPENCL, letter, INTEL, "Intel(R) OpenCL Graphics 24.35", __VA_ARGS__)
#define INTEGRATED .type = YK_DEVICE_INTEGRATED
#define CPU VULKAN("z", 0x10005, .type = YK_DEVICE_CPU)
#define KERNEL(bus, ...) \
    { AT(bus), .vendor = __VA_ARGS__ }

typedef struct described_host {
    hal_info devices[MAX_DEVICES];
    host_card cards[MAX_DEVICES];
    bool in_rocm_order;
} described_host;

typedef struct outcome {
    yk_status status;
    phrase chosen;
    yk_failure said; /* the refusal, or else the notice */
    phrase reasons[MAX_DEVICES];
} outcome;

static void set_variables(char *settings, visible_host *host) {
    static const char *const short_names[VARIABLE_COUNT] = {
        "CUDA", "ROCR", "HIP", "ORDINAL", "ZE", "CUDA_ORDER", "ZE_ORDER"};
    while (settings && *settings) {
        char *value = strsep(&settings, ";");
        const char *name = strsep(&value, "=");
        card_variable v = 0;
        while (v < VARIABLE_COUNT && strcmp(short_names[v], name) != 0) {
            v++;
        }
        assert_in_range(v, 0, VARIABLE_COUNT - 1);
        host->variables[v % VARIABLE_COUNT] = value;
    }
}

/* `settings` is such as "ROCR=2,3;HIP=0". */
static outcome choose(const described_host *described, const char *settings, const char *names) {
    described_host h = *described;
    hal_inventory inventory = {h.devices};
    for (; h.devices[inventory.count].id[0]; inventory.count++) {
        h.devices[inventory.count].index = (uint32_t)inventory.count;
    }
    visible_host host = {.cards.in_rocm_order = h.in_rocm_order};
    for (; h.cards[host.cards.count].vendor; host.cards.count++) {
        host.cards.items[host.cards.count] = h.cards[host.cards.count];
    }
    phrase values = phrase_format("%s", settings);
    set_variables(values.text, &host);

    outcome result = {0};
    selection s;
    text notice = {0};
    result.status = visibility_choose(&inventory, &host, &s, &notice, &result.said);
    if (result.status == YK_OK) {
        failure_set(&result.said, YK_OK, "%s", text_string(&notice));
    }
    text_free(&notice);
    if (names) {
        result.status = selection_make(&inventory, names, &s, NULL);
    }
    for (int i = 0; i < s.count; i++) {
        result.chosen.text[i] = h.devices[s.chosen[i]].id[0];
    }
    for (size_t i = 0; i < inventory.count; i++) {
        result.reasons[i] = selection_reason(&inventory, &s, i);
    }
    return result;
}

static void assert_tells(const described_host *host, const char *settings, const char *chosen,
                         const char *notice) {
    outcome o = choose(host, settings, NULL);
    if (o.status != YK_OK || strcmp(o.chosen.text, chosen) != 0 ||
        (*notice ? !strstr(o.said.message, notice) : o.said.message[0] != '\0')) {
        fail_msg("%s gives \"%s\", not \"%s\", and says: %s", settings, o.chosen.text, chosen,
                 o.said.message);
    }
}

static void assert_gives(const described_host *host, const char *settings, const char *chosen) {
    assert_tells(host, settings, chosen, "");
}

static void assert_refused(const described_host *host, const char *settings, const char *words) {
    outcome o = choose(host, settings, NULL);
    if (o.status != YK_ERROR_ARGUMENT || o.chosen.text[0]) {
        fail_msg("%s gives \"%s\", and is not refused", settings, o.chosen.text);
    }
    assert_contains(o.said.message, words);
    assert_contains(o.said.message, "change or unset it, or name the devices with --devices");
}

/* By address, and so for CUDA, the order is c, a, d, b. */
#define FOUR_NVIDIA                                                   \
    VULKAN("a", NVIDIA, AT(41), .uuid = {0x89, 0x32, 0xf9, 0x37, 1}), \
        VULKAN("b", NVIDIA, AT(c1), .uuid = {0x89, 0x32, 0xaa}),      \
        VULKAN("c", NVIDIA, AT(01), .uuid = {0x0c, [15] = 0xef}),     \
        VULKAN("d", NVIDIA, AT(81), .uuid = {0xdd})

static const described_host four_nvidia = {{FOUR_NVIDIA, CPU}};

static void cuda_counts_by_address_and_takes_uuids(void **state) {
    (void)state;
    assert_gives(&four_nvidia, "", "abcd");
    assert_gives(&four_nvidia, "CUDA=0", "c");
    assert_gives(&four_nvidia, "CUDA=3,1", "ab");
    assert_gives(&four_nvidia, "CUDA= 2 , 3,", "bd");
    assert_gives(&four_nvidia, "CUDA=0,2,-1,1", "cd");
    assert_gives(&four_nvidia, "CUDA=GPU-0c000000-0000-0000-0000-0000000000ef", "c");
    assert_gives(&four_nvidia, "CUDA=GPU-8932F937-01,GPU-d", "ad");
    assert_string_equal(choose(&four_nvidia, "CUDA=3,1", NULL).reasons[2].text,
                        "CUDA_VISIBLE_DEVICES=\"3,1\" leaves it out");
}

static void an_entry_that_matches_no_card_refuses_the_run(void **state) {
    (void)state;
    assert_refused(&four_nvidia, "CUDA=0,4", "there is no card 4");
    assert_refused(&four_nvidia, "CUDA=4294967296", "neither an index nor a UUID");
    assert_refused(&four_nvidia, "CUDA=all", "\"all\" is neither");
    assert_refused(&four_nvidia, "CUDA=0,,1", "\"\" is neither");
    assert_refused(&four_nvidia, "CUDA=0 1", "\"0 1\" is neither");
    assert_refused(&four_nvidia, "CUDA=0.1", "\"0.1\" is neither");
    assert_refused(&four_nvidia, "CUDA=GPU-", "\"GPU-\" is neither");
    assert_refused(&four_nvidia, "CUDA=GPU-8932", "2 UUIDs start with GPU-8932");
    assert_refused(&four_nvidia, "CUDA=GPU-77", "no card is known by the UUID GPU-77");
    assert_refused(&four_nvidia, "CUDA=2,GPU-dd", "lists the card GPU-dd twice");
    outcome o = choose(&four_nvidia, "CUDA=4", NULL);
    assert_contains(o.reasons[0].text, "cannot be matched to cards");
    assert_string_equal(o.reasons[4].text, "the run is refused");
}

static void named_devices_always_win(void **state) {
    (void)state;
    static const char *const settings[] = {"CUDA=0", "CUDA=", "CUDA=nonsense"};
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        outcome o = choose(&four_nvidia, settings[i], "b,41:00.0");
        assert_int_equal(o.status, YK_OK);
        assert_string_equal(o.chosen.text, "ba");
    }
}

static void hiding_every_gpu_falls_back_and_says_why(void **state) {
    (void)state;
    assert_tells(&four_nvidia, "CUDA=", "z", "CUDA_VISIBLE_DEVICES=\"\" leaves no usable GPU");
    assert_tells(&four_nvidia, "CUDA=-1", "z", "=\"-1\" leaves no usable GPU");
    assert_tells(&four_nvidia, "CUDA=NoDevFiles", "z", "leaves no usable GPU");
    static const described_host only_opencl = {{CPU}, {KERNEL(01, NVIDIA)}};
    assert_tells(&only_opencl, "CUDA=", "z", "leaves no usable GPU");
    static const described_host no_gpu = {{CPU}};
    assert_gives(&no_gpu, "CUDA=0;ROCR=3;ZE=x", "z");
    static const described_host no_cpu_driver = {{FOUR_NVIDIA}};
    outcome o = choose(&no_cpu_driver, "CUDA=", NULL);
    assert_int_equal(o.status, YK_ERROR_NO_DEVICE);
    assert_contains(o.said.message, "CUDA_VISIBLE_DEVICES=\"\" leaves no usable GPU");
}

/* As in a container that has a card's device files, but only a CPU driver. */
static void a_list_of_cards_that_no_driver_offers_refuses_nothing(void **state) {
    (void)state;
    static const described_host no_driver = {
        {CPU}, {KERNEL(01, NVIDIA), KERNEL(02, AMD), KERNEL(03, INTEL)}};
    static const described_host old_driver = {
        {VULKAN("a", NVIDIA, AT(01), .unusable = "it is old"), CPU}};
    static const char *const settings[] = {"CUDA=0",  "CUDA=3",       "CUDA=GPU-77", "CUDA=all",
                                           "HIP=0,1", "ROCR=0;HIP=0", "ZE=0"};
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        assert_gives(&no_driver, settings[i], "z");
        assert_gives(&old_driver, settings[i], "z");
    }
}

#define UNLIKE_NVIDIA                                            \
    VULKAN("a", NVIDIA, AT(01), .name = "T400", .uuid = {0xaa}), \
        VULKAN("b", NVIDIA, AT(02), .name = "RTX 4090", .uuid = {0xbb})

static void unlike_nvidia_cards_need_a_known_order(void **state) {
    (void)state;
    static const described_host unlike = {{UNLIKE_NVIDIA}};
    assert_refused(&unlike, "CUDA=0", "set CUDA_DEVICE_ORDER=PCI_BUS_ID");
    assert_refused(&unlike, "CUDA=0;CUDA_ORDER=FASTEST_FIRST", "PCI_BUS_ID");
    assert_gives(&unlike, "CUDA=0;CUDA_ORDER=PCI_BUS_ID", "a");
    assert_gives(&unlike, "CUDA=GPU-bb", "b");
    assert_gives(&unlike, "CUDA=1,0", "ab");
    static const described_host asked = {{UNLIKE_NVIDIA, CUDA_CL("c", AT(02))}};
    assert_gives(&asked, "CUDA=0", "b");
    static const described_host same_names = {
        {VULKAN("a", NVIDIA, AT(01)), VULKAN("b", NVIDIA, AT(02))},
        {KERNEL(01, NVIDIA, .model = 1), KERNEL(02, NVIDIA, .model = 2)}};
    assert_refused(&same_names, "CUDA=0", "PCI_BUS_ID");
}

static void a_list_that_the_vendors_driver_has_applied_is_not_applied_again(void **state) {
    (void)state;
    static const described_host nvidia = {{CUDA_CL("a", AT(81)), CUDA_CL("b", AT(c1))}};
    assert_gives(&nvidia, "CUDA=2,3", "ab");
    static const described_host both = {{FOUR_NVIDIA, CUDA_CL("e", AT(81)), CUDA_CL("f", AT(c1))}};
    assert_gives(&both, "CUDA=2,3", "bd");
    assert_refused(&both, "CUDA=2,3,7", "there is no card 7");
    static const described_host amd = {{ROCM_CL("a", AT(83)), ROCM_CL("b", AT(03))}};
    assert_gives(&amd, "ROCR=5,2", "ab");
    assert_gives(&amd, "ORDINAL=2,5", "ab");
    static const described_host intel = {{INTEL_CL("a", AT(83))}};
    assert_gives(&intel, "ZE=3", "a");

    /* Nobody has applied these. */
    assert_gives(&amd, "HIP=1", "b");
    assert_gives(&amd, "ROCR=5,2;HIP=0", "a");
    static const described_host mesa = {{RUSTICL("a", AMD, AT(03)), RUSTICL("b", AMD, AT(04))}};
    assert_gives(&mesa, "ROCR=1", "b");
}

static void a_part_of_a_card_never_gives_the_whole_card(void **state) {
    (void)state;
    assert_refused(&four_nvidia, "CUDA=MIG-c7384736-a75d", "needs NVIDIA's OpenCL driver");
    static const described_host mig = {{FOUR_NVIDIA, CUDA_CL("e", AT(41))}};
    assert_gives(&mig, "CUDA=MIG-c7384736-a75d", "e");
    assert_gives(&mig, "CUDA=MIG-GPU-8932f937/1/0", "e");
    static const described_host composite = {{VULKAN("a", INTEL, AT(03)), INTEL_CL("b", AT(03))}};
    assert_gives(&composite, "ZE=0.1", "b");
    assert_gives(&composite, "ZE=0.0,0.1", "b");
    assert_gives(&composite, "ZE=0", "a");
    static const described_host flat = {
        {INTEL_CL("a", AT(03), .uuid = {1}), INTEL_CL("b", AT(03), .uuid = {2})},
        {KERNEL(02, INTEL), KERNEL(03, INTEL)}};
    assert_gives(&flat, "ZE=2,3", "ab");
}

static void indices_count_the_cards_that_the_job_can_reach(void **state) {
    (void)state;
    /* A control group withholds the other cards, and Slurm then counts from 0. */
    static const described_host confined = {
        {VULKAN("a", NVIDIA, AT(c1)), VULKAN("b", NVIDIA, AT(81)), CPU},
        {KERNEL(81, NVIDIA), KERNEL(c1, NVIDIA)}};
    assert_gives(&confined, "CUDA=0,1", "ab");
    assert_gives(&confined, "CUDA=1", "a");
    assert_refused(&confined, "CUDA=2,3", "among the 2 that this job can reach");

    static const described_host first_not_offered = {
        {VULKAN("a", NVIDIA, AT(02)), VULKAN("b", NVIDIA, AT(03), .unusable = "it is old"), CPU},
        {KERNEL(01, NVIDIA, .model = 7), KERNEL(02, NVIDIA, .model = 7),
         KERNEL(03, NVIDIA, .model = 7)}};
    assert_gives(&first_not_offered, "CUDA=1", "a");
    assert_refused(&first_not_offered, "CUDA=0,1", "to be the card 0000:01:00.0");
    assert_refused(&first_not_offered, "CUDA=2", "it is old");
}

/* For ROCm the order is c, a, d, b, and it does not count e. */
static const described_host four_amd = {
    {VULKAN("a", AMD, AT(03)), VULKAN("b", AMD, AT(04)), VULKAN("c", AMD, AT(83)),
     VULKAN("d", AMD, AT(84)), VULKAN("e", AMD, AT(01)), RUSTICL("f", AMD, AT(04)), CPU},
    {KERNEL(83, AMD, .unique_id = 0x0123456789abcdef), KERNEL(03, AMD),
     KERNEL(84, AMD, .unique_id = 0xdeadbeefdeadbeef), KERNEL(04, AMD)},
    true};

static void amd_variables_follow_rocms_order_and_compose(void **state) {
    (void)state;
    assert_gives(&four_amd, "ROCR=0", "c");
    assert_gives(&four_amd, "HIP=1,2", "ad");
    assert_gives(&four_amd, "ORDINAL=3", "b");
    assert_gives(&four_amd, "ROCR=0,1,2,3", "abcd");
    assert_gives(&four_amd, "ROCR=GPU-DEADBEEFDEADBEEF,GPU-0123", "cd");
    assert_gives(&four_amd, "ROCR=3,0;HIP=0", "b");
    assert_gives(&four_amd, "ROCR=3,0;ORDINAL=1", "c");
    assert_gives(&four_amd, "ROCR=3,2;HIP=GPU-dead", "d");
    assert_gives(&four_amd, "HIP=0,1;ORDINAL=1,2", "a");
    assert_gives(&four_amd, "ORDINAL=", "abcde");
    assert_refused(&four_amd, "ROCR=3,0;HIP=2", "HIP_VISIBLE_DEVICES=\"2\" cannot be matched");
    assert_refused(&four_amd, "ROCR=GPU-XX", "neither an index nor a UUID");
    assert_tells(&four_amd, "ROCR=", "z", "ROCR_VISIBLE_DEVICES=\"\" leaves no");
    assert_tells(&four_amd, "HIP=", "z", "HIP_VISIBLE_DEVICES=\"\" leaves no");
    outcome o = choose(&four_amd, "ROCR=3,0;HIP=0", NULL);
    assert_contains(o.reasons[0].text, "ROCR_VISIBLE_DEVICES");
    assert_contains(o.reasons[2].text, "HIP_VISIBLE_DEVICES");
    assert_string_equal(o.reasons[5].text, "the same card as b");
}

static void slurms_copies_of_one_list_give_its_cards(void **state) {
    (void)state;
    const char *copies = "CUDA=2,3;ROCR=2,3;ORDINAL=2,3;ZE=2,3";
    assert_gives(&four_amd, copies, "bd");
    assert_gives(&four_amd, "ROCR=1;HIP=1", "a");
    static const described_host with_integrated = {{FOUR_NVIDIA,
                                                    VULKAN("e", INTEL, AT(00), INTEGRATED),
                                                    VULKAN("f", AMD, AT(0e), INTEGRATED)}};
    assert_gives(&with_integrated, copies, "bd");
    static const described_host only_rocm = {
        {CPU}, {KERNEL(03, AMD), KERNEL(04, AMD), KERNEL(05, AMD), KERNEL(06, AMD)}, true};
    assert_refused(&only_rocm, copies, "unset GPU_DEVICE_ORDINAL");
    /* ROCm's OpenCL has reversed these twice. */
    static const described_host reversed = {
        {ROCM_CL("a", AT(03)), ROCM_CL("b", AT(04))}, {KERNEL(03, AMD), KERNEL(04, AMD)}, true};
    assert_gives(&reversed, "ROCR=1,0;ORDINAL=1,0;HIP=0", "b");
}

static void cudas_variable_never_chooses_among_amd_cards_nor_is_ignored_in_silence(void **state) {
    (void)state;
    assert_refused(&four_amd, "CUDA=1", "put the list in HIP_VISIBLE_DEVICES");
    assert_refused(&four_amd, "ROCR=2,3;CUDA=0", "put the list in HIP_VISIBLE_DEVICES");
    assert_gives(&four_amd, "ROCR=2,3;CUDA=0,1", "bd");
    assert_gives(&four_amd, "HIP=0;CUDA=1", "c");
    assert_tells(&four_amd, "CUDA=", "abcde", "restricts only NVIDIA cards, so this run uses a");
    static const described_host desktop = {
        {VULKAN("a", AMD, AT(03)), VULKAN("b", AMD, AT(0e), INTEGRATED)}};
    assert_gives(&desktop, "CUDA=0", "a");
    assert_gives(&desktop, "HIP=1", "b");
    assert_refused(&desktop, "CUDA=1", "HIP_VISIBLE_DEVICES");
}

static void each_variable_restricts_its_own_vendor(void **state) {
    (void)state;
    static const described_host mixed = {{FOUR_NVIDIA, VULKAN("e", AMD, AT(05)),
                                          VULKAN("f", AMD, AT(06), .name = "RX"),
                                          VULKAN("g", INTEL, AT(07), .name = "Arc"), CPU}};
    assert_gives(&mixed, "CUDA=0;HIP=1;ZE=-1", "cf");
    assert_tells(&mixed, "CUDA=0;HIP=1", "cfg", "so this run uses g (Arc); to choose otherwise");
    assert_tells(&mixed, "CUDA=", "efg", "f (RX), g (Arc)");
    assert_tells(&mixed, "CUDA=;ROCR=;ZE=-1", "z", "with ZE_AFFINITY_MASK=\"-1\" leaves no");
    assert_refused(&mixed, "CUDA=1;ZE=1", "cannot be matched to Intel cards");
    static const described_host laptop = {
        {VULKAN("a", INTEL, AT(00), INTEGRATED), VULKAN("b", NVIDIA, AT(01)), CPU}};
    assert_gives(&laptop, "CUDA=0", "b");
    assert_tells(&laptop, "CUDA=", "a", "restricts only NVIDIA cards");
    assert_string_equal(choose(&laptop, "CUDA=", NULL).reasons[0].text,
                        "the job was given no better device");
    assert_refused(&laptop, "CUDA=1", "there is no card 1");
}

static void intel_counts_discrete_cards_first(void **state) {
    (void)state;
    static const described_host arc = {{VULKAN("a", INTEL, AT(00), INTEGRATED),
                                        VULKAN("b", INTEL, AT(08)), VULKAN("c", INTEL, AT(03))}};
    assert_gives(&arc, "ZE=0", "c");
    assert_gives(&arc, "ZE=2", "a");
    assert_gives(&arc, "ZE=0;ZE_ORDER=1", "a");
    assert_gives(&arc, "ZE=2;ZE_ORDER=1", "b");
    assert_gives(&arc, "ZE=", "bc");
    assert_gives(&arc, "ZE=default", "bc");
    assert_refused(&arc, "ZE=0.0", "ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE");
    static const described_host unknown_card = {{VULKAN("a", INTEL, AT(08))},
                                                {KERNEL(03, INTEL), KERNEL(08, INTEL)}};
    assert_refused(&unknown_card, "ZE=1", "install Intel's OpenCL driver");
}

static void a_device_without_an_address_is_used_only_if_it_must_be_given(void **state) {
    (void)state;
    static const described_host two = {
        {VULKAN("a", NVIDIA, .uuid = {0xaa}), VULKAN("b", NVIDIA, .uuid = {0xbb})}};
    assert_gives(&two, "CUDA=0,1", "ab");
    assert_gives(&two, "CUDA=GPU-bb", "b");
    assert_refused(&two, "CUDA=1", "no PCI addresses");
    static const described_host one = {{RUSTICL("a", AMD)}, {KERNEL(03, AMD)}, true};
    assert_gives(&one, "ROCR=0", "a");
    static const described_host either = {
        {RUSTICL("a", AMD), RUSTICL("b", AMD), CPU}, {KERNEL(03, AMD), KERNEL(04, AMD)}, true};
    assert_refused(&either, "ROCR=0", "no usable device is known to be the card");
    static const described_host miscounted = {
        {ROCM_CL("a", AT(03)), ROCM_CL("b", AT(04)), RUSTICL("c", AMD)}};
    assert_gives(&miscounted, "ROCR=0", "c");
    static const described_host beside = {
        {VULKAN("a", AMD, AT(03)), VULKAN("b", AMD, AT(04)), RUSTICL("c", AMD, .uuid = {1})}};
    assert_gives(&beside, "ROCR=0", "a");
    assert_contains(choose(&beside, "ROCR=0", NULL).reasons[2].text, "it has no PCI address");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cuda_counts_by_address_and_takes_uuids),
        cmocka_unit_test(an_entry_that_matches_no_card_refuses_the_run),
        cmocka_unit_test(named_devices_always_win),
        cmocka_unit_test(hiding_every_gpu_falls_back_and_says_why),
        cmocka_unit_test(a_list_of_cards_that_no_driver_offers_refuses_nothing),
        cmocka_unit_test(unlike_nvidia_cards_need_a_known_order),
        cmocka_unit_test(a_list_that_the_vendors_driver_has_applied_is_not_applied_again),
        cmocka_unit_test(a_part_of_a_card_never_gives_the_whole_card),
        cmocka_unit_test(indices_count_the_cards_that_the_job_can_reach),
        cmocka_unit_test(amd_variables_follow_rocms_order_and_compose),
        cmocka_unit_test(slurms_copies_of_one_list_give_its_cards),
        cmocka_unit_test(cudas_variable_never_chooses_among_amd_cards_nor_is_ignored_in_silence),
        cmocka_unit_test(each_variable_restricts_its_own_vendor),
        cmocka_unit_test(intel_counts_discrete_cards_first),
        cmocka_unit_test(a_device_without_an_address_is_used_only_if_it_must_be_given),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
