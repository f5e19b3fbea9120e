#ifndef YOKE_OS_CLOCK_H
#define YOKE_OS_CLOCK_H

/* Monotonic, from an arbitrary start. */
double clock_seconds(void);

/* The processor time that the calling thread has used. */
double clock_thread_seconds(void);

/* May return early. */
void clock_sleep(double seconds);

#endif
