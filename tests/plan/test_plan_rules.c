/* The rules that place parameters, count micro-batches and mark regions. There is no device and no
 * context. */
#include "base/numbers.h"
#include "ops/build.h"
#include "plan/place/micro_batches.h"
#include "plan/place/regions.h"
#include "plan/place/splitting.h"
#include "plan/place/stages.h"
#include "support/programs.h"
#include "support/testing.h"

#include <string.h>

#define LAYERS 4

static void only_a_whole_batch_norm_stops_micro_batches(void **state) {
    const sample *s = *state;
    yk_placement_options options = {0};
    placement_rules rules = {&s->machine, &options, STRATEGY_PIPELINE};
    assert_int_equal(micro_batches_choose(&rules, PROGRAM_STEP, false).count, 8);
    assert_int_equal(micro_batches_choose(&rules, PROGRAM_STEP, true).count, 1);
    assert_int_equal(micro_batches_choose(&rules, PROGRAM_STEP, true).verdict,
                     MICRO_BATCHES_GIVEN_UP);
    options.micro_batches = 3;
    assert_int_equal(micro_batches_choose(&rules, PROGRAM_STEP, false).count, 3);
    assert_int_equal(micro_batches_choose(&rules, PROGRAM_STEP, true).verdict,
                     MICRO_BATCHES_REFUSED);
    assert_int_equal(micro_batches_choose(&rules, PROGRAM_READ, true).verdict,
                     MICRO_BATCHES_GRANTED);
}

static void a_parameter_is_split_if_it_is_named_or_would_not_fit(void **state) {
    sample *s = *state;
    yk_placement_options options = {.split = "named"};
    placement_rules rules = {&s->machine, &options, STRATEGY_DATA};
    node nodes[] = {{&op_stored, {8}, .batch_axis = -1, .rank = 1},
                    {&op_stored, {8}, .batch_axis = -1, .rank = 1},
                    {&op_stored, {1024}, .batch_axis = -1, .rank = 1}};
    const parameter_leaf items[] = {
        {"named", 0, .bytes = 32}, {"small", 1, .bytes = 32}, {"large", 2, .bytes = 4096}};
    for (int tight = 0; tight < 2; tight++) {
        s->machine.devices[1].memory_bytes = tight ? 4 * KIB : GIB;
        int places[3];
        bool for_memory;
        assert_true(splitting_choose(&rules, &(program){.nodes = {nodes, 3}},
                                     &(parameter_leaves){items, 3}, false, places, &for_memory));
        assert_int_equal(for_memory, tight);
        assert_int_equal(places[0], PLACE_SPLIT);
        assert_int_equal(places[1], PLACE_REPLICATED);
        assert_int_equal(places[2], tight ? PLACE_SPLIT : PLACE_REPLICATED);
    }
}

static int place_of_one(const placement_rules *rules, bool frozen) {
    node nodes[] = {{&op_stored, {1024}, .batch_axis = -1, .rank = 1}};
    const parameter_leaf item = {"large", .bytes = 4096, .frozen = frozen};
    int place;
    assert_true(splitting_choose(rules, &(program){.nodes = {nodes, 1}},
                                 &(parameter_leaves){&item, 1}, false, &place, &(bool){false}));
    return place;
}

static void neither_a_frozen_weight_nor_memory_in_use_causes_a_split(void **state) {
    sample *s = *state;
    placement_rules rules = {&s->machine, &(yk_placement_options){0}, STRATEGY_DATA};
    s->machine.devices[1].memory_bytes = 6 * KIB;
    assert_int_equal(place_of_one(&rules, false), PLACE_SPLIT);
    assert_int_equal(place_of_one(&rules, true), PLACE_REPLICATED);
    rules.splits_frozen = true;
    assert_int_equal(place_of_one(&rules, true), PLACE_SPLIT);
    s->machine.devices[1].taken_bytes = 6 * KIB;
    assert_int_equal(place_of_one(&rules, false), PLACE_REPLICATED);
}

/* Four equal layers, which the batch meets in the reverse of their names' order. */
static stage_remarks choose_homes(const sample *s, const char *stages, int places[LAYERS]) {
    static const char *const names[LAYERS] = {"a.weight", "b.weight", "c.weight", "d.weight"};
    yk_failure failure;
    graph g = {.latest = &failure};
    graph_begin(&g);
    parameter_leaf items[LAYERS];
    for (int i = 0; i < LAYERS; i++) {
        items[i] = (parameter_leaf){
            names[i], i, graph_add(&g, (node_spec){&op_stored, YK_F32, YK_SHAPE(16)}), .bytes = 64};
    }
    void *data = NULL;
    int x = graph_input(&g, YK_F32, YK_SHAPE(8, 16), &data);
    for (int i = LAYERS - 1; i >= 0; i--) {
        x = FORMULA(&g, &op_multiply, x, items[i].recorded);
    }
    placement_rules rules = {&s->machine, &(yk_placement_options){.stages = stages},
                             STRATEGY_PIPELINE};
    stage_remarks remarks;
    assert_true(stages_choose(&rules, &g, &(parameter_leaves){items, LAYERS}, places, &remarks));
    graph_free(&g);
    return remarks;
}

static void stages_are_balanced_in_the_order_of_use(void **state) {
    int places[LAYERS];
    assert_int_equal(choose_homes(*state, NULL, places).layers, LAYERS);
    const int expected[LAYERS] = {PLACE_HOME + 1, PLACE_HOME + 1, PLACE_HOME, PLACE_HOME};
    assert_memory_equal(places, expected, sizeof expected);
}

static void a_layer_that_no_stage_names_follows_the_one_before_it(void **state) {
    int places[LAYERS];
    assert_int_equal(choose_homes(*state, "d|c", places).shadowed[0], 0);
    const int expected[LAYERS] = {PLACE_HOME + 1, PLACE_HOME + 1, PLACE_HOME + 1, PLACE_HOME};
    assert_memory_equal(places, expected, sizeof expected);
}

static void a_stage_that_earlier_ones_cover_is_reported(void **state) {
    int places[LAYERS];
    stage_remarks remarks = choose_homes(*state, "c,d|c", places);
    assert_string_equal(remarks.shadowed, "c");
}

/* Records a node in each scope, and gives each node's region as a letter: equal letters for equal
 * regions, and a dash for none. The program has the nodes in reverse, so its numbers differ from
 * the graph's. */
static phrase mark_regions(const char *filter) {
    static const char *const scopes[] = {
        "", "layer1", "layer1.conv", "layer10.conv", "layer1.norm", "head", "head.layer1",
    };
    enum { COUNT = COUNT_OF(scopes) };
    yk_failure failure;
    graph g = {.latest = &failure};
    graph_begin(&g);
    node nodes[COUNT];
    int ids[COUNT];
    for (int i = 0; i < COUNT; i++) {
        graph_enter_scope(&g, scopes[i]);
        ids[COUNT - 1 - i] = graph_scalar(&g, i);
        graph_leave_scope(&g);
        nodes[i] = (node){&op_scalar, .region = -1};
    }
    regions_mark(filter, &g, ids, &(program){.nodes = {nodes, COUNT}});
    graph_free(&g);

    phrase letters = {""};
    char next = 'a';
    for (int i = 0; i < COUNT; i++) {
        int32_t region = nodes[COUNT - 1 - i].region;
        int first = 0;
        while (nodes[COUNT - 1 - first].region != region) {
            first++;
        }
        letters.text[i] = (char)(region == 0 ? '-' : first < i ? letters.text[first] : next++);
    }
    return letters;
}

static void each_outermost_scope_that_matches_is_a_region(void **state) {
    (void)state;
    assert_string_equal(mark_regions("layer1").text, "-aa-a--");
    assert_string_equal(mark_regions("layer*").text, "-aaba--");
    assert_string_equal(mark_regions("*").text, "-aabacc");
    assert_string_equal(mark_regions("*.conv").text, "--ab---");
    assert_string_equal(mark_regions("layer1.conv,layer1").text, "-aa-a--");
}

static void a_scope_that_is_excluded_leaves_its_region(void **state) {
    (void)state;
    assert_string_equal(mark_regions("layer*,!*.norm").text, "-aab---");
    assert_string_equal(mark_regions("decoder").text, "-------");
}

/* `scopes` has blanks between the names. */
static phrase find_blocks(const char *scopes, size_t room) {
    yk_failure failure;
    graph g = {.latest = &failure};
    graph_begin(&g);
    void *data = NULL;
    int x = graph_input(&g, YK_F32, YK_SHAPE(8, 16), &data);
    for (int length; *scopes; scopes += length + (scopes[length] == ' ')) {
        length = (int)strcspn(scopes, " ");
        graph_enter_scope(&g, phrase_format("%.*s", length, scopes).text);
        x = FORMULA(&g, &op_multiply, x, x);
        graph_leave_scope(&g);
    }
    phrase filter = {""};
    assert_true(regions_find_blocks(&g, filter.text, room));
    graph_free(&g);
    return filter;
}

static void blocks_are_the_outermost_scopes_that_repeat_with_numbers(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"model.embed model.layers.0.mlp model.layers.0 model.layers.10.mlp head",
         "model.layers.*"},
        {"gpt2.h.0.fc1 gpt2.h.0.fc2 gpt2.h.1.fc1 gpt2.ln_f", "gpt2.h.*"},
        {"conv1 layer1.0.conv1 layer1.1.conv1 layer2.0.conv1 fc", "layer*.*"},
        {"encoder.0 encoder.1 decoder.up1 decoder.up2", "decoder.up*,encoder.*"},
        {"conv3x3 conv5x5 head", "*"},
        {"a,1 a,2", "*"},
        {"only.0", ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_string_equal(find_blocks(cases[i][0], 100).text, cases[i][1]);
    }
    assert_string_equal(find_blocks("a1 a2 long1 long2", 8).text, "a*");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SAMPLE_TEST(only_a_whole_batch_norm_stops_micro_batches),
        SAMPLE_TEST(a_parameter_is_split_if_it_is_named_or_would_not_fit),
        SAMPLE_TEST(neither_a_frozen_weight_nor_memory_in_use_causes_a_split),
        SAMPLE_TEST(stages_are_balanced_in_the_order_of_use),
        SAMPLE_TEST(a_layer_that_no_stage_names_follows_the_one_before_it),
        SAMPLE_TEST(a_stage_that_earlier_ones_cover_is_reported),
        cmocka_unit_test(each_outermost_scope_that_matches_is_a_region),
        cmocka_unit_test(a_scope_that_is_excluded_leaves_its_region),
        cmocka_unit_test(blocks_are_the_outermost_scopes_that_repeat_with_numbers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
