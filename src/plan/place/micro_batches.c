#include "plan/place/micro_batches.h"

#include "base/numbers.h"

#define MICRO_BATCHES_PER_STAGE 4

micro_batch_choice micro_batches_choose(const placement_rules *rules, program_mode mode,
                                        bool has_whole_batch_norm) {
    int asked = rules->options->micro_batches;
    bool flows = rules->strategy == STRATEGY_PIPELINE && machine_only_worker(rules->machine) < 0;
    int usual = flows ? MICRO_BATCHES_PER_STAGE * rules->machine->device_count : 1;
    int count = asked                  ? asked
                : has_whole_batch_norm ? usual
                                       : MAX(usual, rules->least_micro_batches);
    if (count == 1 || mode == PROGRAM_READ || !has_whole_batch_norm) {
        return (micro_batch_choice){count, MICRO_BATCHES_GRANTED};
    }
    return asked ? (micro_batch_choice){asked, MICRO_BATCHES_REFUSED}
                 : (micro_batch_choice){1, MICRO_BATCHES_GIVEN_UP};
}
