#include "formats/lora_settings.h"

#include "base/numbers.h"
#include "base/options.h"

#include <float.h>
#include <math.h>
#include <string.h>

const char *lora_settings_read(const yk_lora_options *given, yk_lora_options *chosen) {
    OPTIONS_READ(*chosen, given);
    chosen->rank = chosen->rank ? chosen->rank : 8;
    chosen->alpha = option_number(chosen->alpha, 2 * (double)chosen->rank);
    if (chosen->rank < 0 || chosen->rank > INT32_MAX) {
        return "the adapter's rank is not from 1 to 2^31 - 1";
    }
    if (!(chosen->alpha > 0 && chosen->alpha <= FLT_MAX)) {
        return "the adapter's alpha is not a finite float above 0";
    }
    if (!(chosen->dropout >= 0 && chosen->dropout <= 1)) {
        return "the adapter's dropout is not from 0 to 1";
    }
    if (!memchr(chosen->targets, '\0', sizeof chosen->targets) || strpbrk(chosen->targets, " .*")) {
        return "the adapter's targets are not a list of plain names, such as \"q_proj,v_proj\"";
    }
    return NULL;
}

double lora_scale(const yk_lora_options *chosen) {
    double rank = (double)chosen->rank;
    return chosen->alpha / (chosen->rank_stabilized ? sqrt(rank) : rank);
}

const char *lora_target_of(const char *layer) {
    const char *dot = strrchr(layer, '.');
    return dot ? dot + 1 : layer;
}

size_t lora_layer_length(const char *name) {
    size_t length = strlen(name) - MIN(strlen(name), strlen(LORA_UP_ENDING));
    const char *ending = name + length;
    return strcmp(ending, LORA_DOWN_ENDING) == 0 || strcmp(ending, LORA_UP_ENDING) == 0 ? length
                                                                                        : 0;
}

bool lora_lists(const char *targets, const char *target) {
    while (*targets) {
        size_t length = strcspn(targets, ",");
        if (length == strlen(target) && strncmp(targets, target, length) == 0) {
            return true;
        }
        targets += length + (targets[length] == ',');
    }
    return false;
}
