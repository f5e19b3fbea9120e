/* An input is a picture file of any format. */
#include "formats/picture.h"
#include "harness.h"

#include <stdlib.h>

/* Larger pictures are only measured, since decoding them would take all the time. */
#define MAX_DECODED_PIXELS (1 << 18)

/* The sanitizer sees whether the four corners lie within the pixels. */
static void require_corners(const picture *p) {
    for (int corner = 0; corner < 4; corner++) {
        ptrdiff_t place = p->origin + (corner / 2 ? p->height - 1 : 0) * p->row_step +
                          (corner % 2 ? p->width - 1 : 0) * p->column_step;
        REQUIRE(place >= 0 && place + 3 <= 3 * (ptrdiff_t)p->height * p->width);
        (void)*(volatile uint8_t *)(p->pixels + place + 2);
    }
}

static yk_status read_measured(const char *path, const picture *measured, yk_failure *failure) {
    int64_t pixels = (int64_t)measured->height * measured->width;
    REQUIRE(measured->height > 0 && measured->width > 0 && pixels <= PICTURE_MAX_PIXELS);
    if (pixels > MAX_DECODED_PIXELS) {
        return YK_OK;
    }
    picture decoded;
    TRY(picture_read(path, &decoded, failure));
    REQUIRE(decoded.height == measured->height && decoded.width == measured->width);
    require_corners(&decoded);
    free(decoded.pixels);
    return YK_OK;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    int descriptor = fuzz_next_descriptor();
    phrase path = fuzz_write("picture", data, size);
    picture measured;
    yk_failure failure;
    yk_status status = picture_measure(path.text, &measured, &failure);
    status = status == YK_OK ? read_measured(path.text, &measured, &failure) : status;
    if (status != YK_OK) {
        require_refusal(status, &failure, YK_ERROR_INPUT, path.text);
    }
    REQUIRE(fuzz_next_descriptor() == descriptor);
    return 0;
}
