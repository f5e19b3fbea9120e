#include "tools/cli/progress_bar.h"

#include "base/numbers.h"
#include "os/clock.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static const double bar_seconds = 0.1;
static const double line_seconds = 5;

static phrase duration_phrase(double seconds) {
    long whole = lround(seconds);
    return whole < 3600
               ? phrase_format("%ld:%02ld", whole / 60, whole % 60)
               : phrase_format("%ld:%02ld:%02ld", whole / 3600, whole / 60 % 60, whole % 60);
}

static phrase figures(const progress_bar *pass, double loss, double now) {
    phrase words =
        phrase_format("%" PRId64 "/%" PRId64 "  loss %.4f", pass->steps, pass->total_steps, loss);
    double seconds = now - pass->first_step_time;
    if (seconds <= 0) {
        return words;
    }
    double left = seconds / (double)(pass->steps - 1) * (double)(pass->total_steps - pass->steps);
    return phrase_format("%s  %.0f samples/s  %s left", words.text, (double)pass->samples / seconds,
                         duration_phrase(left).text);
}

static void draw_bar(const progress_bar *pass, const char *words) {
    /* Leaving room for the longest figures keeps the bar's width steady. */
    enum { FIGURES_COLUMNS = 56, MAX_WIDTH = 30 };
    int room = console_columns(pass->out) - (int)strlen(pass->title.text) - FIGURES_COLUMNS;
    int width = MAX(MIN(room, MAX_WIDTH), 5);
    char bar[MAX_WIDTH + 1] = "";
    for (int cell = 0; cell < width; cell++) {
        bar[cell] = cell < pass->steps * width / pass->total_steps ? '#' : '-';
    }
    console_status(pass->out, phrase_format("%s [%s] %s", pass->title.text, bar, words).text);
}

progress_bar progress_bar_begin(console *out, phrase title, int64_t total_steps) {
    progress_bar pass = {
        .out = out, .title = title, .total_steps = total_steps, .shown_time = clock_seconds()};
    draw_bar(&pass, "starting");
    return pass;
}

void progress_bar_advance(progress_bar *pass, int64_t samples, double loss) {
    double now = clock_seconds();
    if (++pass->steps == 1) {
        pass->first_step_time = now;
    } else {
        pass->samples += samples;
    }
    console *out = pass->out;
    if (out->json || now - pass->shown_time < (out->terminal ? bar_seconds : line_seconds)) {
        return;
    }
    pass->shown_time = now;
    if (out->terminal) {
        draw_bar(pass, figures(pass, loss, now).text);
    } else {
        console_line(out, "%s  %s", pass->title.text, figures(pass, loss, now).text);
    }
}
