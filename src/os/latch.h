/* A signal that is given once, from one thread to another. Either may let go of it first. */
#ifndef YOKE_OS_LATCH_H
#define YOKE_OS_LATCH_H

typedef struct latch latch;

/* Has two holders, each of which must release it. NULL if memory is lacking. */
latch *latch_create(void);
void latch_release(latch *l);

void latch_open(latch *l);

/* Returns once it is open, or the time has passed. */
void latch_wait(latch *l, double seconds);

#endif
