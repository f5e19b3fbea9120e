#include "support/contexts.h"

#include "base/text.h"
#include "support/testing.h"

#include <stdlib.h>
#include <string.h>

const char *test_device(void) {
    static phrase first;
    const char *names = getenv("YOKE_DEVICES");
    names = names && *names ? names : "vulkan:0";
    first = phrase_format("%.*s", (int)strcspn(names, ","), names);
    return first.text;
}

yk_context *open_devices(int count, const yk_options *options) {
    text names = {0};
    for (int i = 0; i < count; i++) {
        text_add(&names, "%s%s", i ? "," : "", test_device());
    }
    yk_options chosen = options ? *options : (yk_options){0};
    chosen.devices = text_string(&names);
    yk_context *yk = NULL;
    yk_failure failure;
    yk_status status = yk_open(&chosen, &yk, &failure);
    text_free(&names);
    if (status != YK_OK) {
        fail_msg("%s", failure.message);
    }
    return yk;
}

void assert_ok(yk_context *yk, yk_status status) {
    if (status != YK_OK) {
        fail_msg("%s", yk_error(yk));
    }
}

yk_optimizer *create_adamw(yk_context *yk) {
    yk_optimizer *optimizer = NULL;
    assert_ok(yk, yk_optimizer_create(yk, NULL, &optimizer));
    return optimizer;
}
