#ifndef YOKE_BASE_CLOCK_H
#define YOKE_BASE_CLOCK_H

/* Monotonic, from an arbitrary start. */
double clock_seconds(void);

#endif
