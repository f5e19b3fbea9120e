#include "surroundings.h"

int main(void) {
    enum { size = 4 };
    static const float pixels[size * 784];
    static const int32_t labels[size] = {0, 3, 6, 9};
    yk_context *yk = open_context();
    yk_optimizer *adamw = create_optimizer(yk, NULL);
#include "readme/1.inc"
    EXPECT(status == YK_OK && yk_optimizer_update_count(adamw) == 1);
    close_context(yk);
    return 0;
}
