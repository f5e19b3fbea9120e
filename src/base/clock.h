#ifndef YOKE_BASE_CLOCK_H
#define YOKE_BASE_CLOCK_H

/* Monotonic, from an arbitrary start. */
double clock_seconds(void);

/* May return early. */
void clock_sleep(double seconds);

#endif
