/* What only the devices can find out about a step, and how they act on it without the host.
 *
 * A step's verdict is a few bits: whether a computed index was out of range, which refuses the
 * step, and for each optimizer whether its gradients overflowed. The step gates its own updates on
 * these findings, and leaves the bits in a word on every device.
 *
 * The host may record the next step before it has heard that verdict (see pending.h). It assumes
 * that all went well, and gives each number that would otherwise differ an alternative: the loss
 * scale, the scheduled learning rate and Adam's corrections. The devices choose between the two by
 * the word. One such number says that the step before was refused, and gates this step too. */
#ifndef YOKE_RUNTIME_VERDICT_H
#define YOKE_RUNTIME_VERDICT_H

#include "runtime/execute.h"
#include "runtime/indices.h"
#include "state/parameters.h"

#define VERDICT_REFUSED 1u

/* The bit of the context's optimizer with this index. It is 0 if the word, a float, has no room. */
uint32_t verdict_bit_of_optimizer(int index);

typedef struct overflow_check {
    int node; /* 1 if the gradients are not finite, else 0 */
    const update_tally *tally;
} overflow_check;

typedef struct verdict_state {
    stored word;

    /* Of the open step. */
    LIST(overflow_check) overflows;
    computed_indices indices;
    bool writes_word;
    LIST(fetch) fetches; /* these two are those of verdict_add's demand */
    node_list updates;

    float refused; /* as the latest step that could be refused has fetched it */
} verdict_state;

/* Gives `next`, unless `condition` is not 0: then it gives the stored leaf `old`. */
int verdict_gate(graph *g, int condition, int old, int next);

/* Makes the node part of the verdict, and has it fetched into the tally. An optimizer has one
 * verdict in a step, so the node that this gives also covers the optimizer's earlier updates. */
int verdict_note_overflow(yk_context *yk, int id, update_tally *tally);

/* Gives the step's demand with the devices' checks, the gates and the word. The result is valid
 * until the next call. A step with nothing to check comes back as it is. */
demand verdict_add(yk_context *yk, const demand *d);

/* Whether the open step can be refused by the devices, after verdict_add. */
bool verdict_can_refuse(const verdict_state *v);

/* Whether the word holds all of the open step's verdict, so that the host need not wait for it. */
bool verdict_fits_word(const verdict_state *v);

void verdict_close_step(verdict_state *v);
void verdict_free(verdict_state *v);

#endif
