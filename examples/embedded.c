/* Yoke as a guest in another program. The host has its own data and its own log, trains on a thread
 * of its own, and cancels from the main thread once it has seen so many steps. */
#include <yoke/yoke.h>

#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { BATCH = 64, CLASSES = 4 };

typedef struct session {
    yk_context *yk;
    long wanted_steps;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    long steps;       /* under the lock */
    yk_status status; /* under the lock */
} session;

static void write_log(void *stream, const char *message) {
    fprintf(stream, "[yoke] %s\n", message);
}

/* The host's data is an endless table. The task is to tell which of a row's values is largest. */
static float table_value(int64_t row, int column) {
    double position = (double)(row * CLASSES + column);
    return (float)sin(position * position);
}

static bool fill_values(void *first_row, int64_t first, int64_t count, void *rows) {
    float(*values)[CLASSES] = rows;
    for (int64_t row = 0; row < count; row++) {
        for (int column = 0; column < CLASSES; column++) {
            values[row][column] = table_value(*(const int64_t *)first_row + first + row, column);
        }
    }
    return true;
}

static yk_status train_step(yk_context *yk, yk_optimizer *sgd, int64_t first_row, float *value) {
    yk_step_begin(yk);
    yk_tensor x = yk_input_rows(yk, YK_F32, YK_SHAPE(BATCH, CLASSES), fill_values, &first_row);
    yk_tensor logits = yk_linear(yk_tanh(yk_linear(x, "fc1", 16)), "fc2", CLASSES);
    yk_tensor loss = yk_cross_entropy(logits, yk_argmax(x, 1), NULL);
    yk_minimize(sgd, loss);
    yk_fetch(loss, value, sizeof *value);
    return yk_step_end(yk);
}

static void publish(session *s, long steps, yk_status status) {
    pthread_mutex_lock(&s->lock);
    s->steps = steps;
    s->status = status;
    pthread_cond_signal(&s->changed);
    pthread_mutex_unlock(&s->lock);
}

/* Runs until a step fails, as all do after yk_cancel. */
static void *train(void *argument) {
    session *s = argument;
    yk_optimizer *sgd;
    yk_status status = yk_optimizer_create(
        s->yk, YK_OPTIONS(yk_optimizer_options, .kind = YK_SGD, .learning_rate = 0.5), &sgd);
    long steps = 0;
    float loss;
    while (status == YK_OK && (status = train_step(s->yk, sgd, steps * BATCH, &loss)) == YK_OK) {
        if (++steps <= s->wanted_steps) {
            printf("step %ld: loss %.7g\n", steps, (double)loss);
        }
        publish(s, steps, YK_OK);
    }
    publish(s, steps, status);
    return NULL;
}

static void wait_for_steps(session *s) {
    pthread_mutex_lock(&s->lock);
    while (s->steps < s->wanted_steps && s->status == YK_OK) {
        pthread_cond_wait(&s->changed, &s->lock);
    }
    pthread_mutex_unlock(&s->lock);
}

int main(int argc, char **argv) {
    session s = {.wanted_steps = argc == 2 ? strtol(argv[1], NULL, 10) : 0,
                 .lock = PTHREAD_MUTEX_INITIALIZER,
                 .changed = PTHREAD_COND_INITIALIZER};
    if (s.wanted_steps < 1) {
        fputs("usage: embedded STEPS\n", stderr);
        return 1;
    }
    yk_failure failure;
    if (yk_open(YK_OPTIONS(yk_options, .on_notice = write_log, .user = stderr), &s.yk, &failure) !=
        YK_OK) {
        write_log(stderr, failure.message);
        return 1;
    }
    pthread_t trainer;
    if (pthread_create(&trainer, NULL, train, &s) == 0) {
        wait_for_steps(&s);
        yk_cancel(s.yk); /* the one call that may come from another thread */
        pthread_join(trainer, NULL);
        write_log(stderr, yk_error(s.yk));
    } else {
        fputs("cannot start a thread\n", stderr);
    }
    yk_close(s.yk);
    return s.status != YK_ERROR_CANCELLED;
}
