/* Kernels with faults, for proving that a checker of kernels is live. */
#ifndef YOKE_TESTS_PLANTED_H
#define YOKE_TESTS_PLANTED_H

/* Opens the device, runs one workgroup of a harness_source body, and closes it. The binding b0 has
 * a zero for each invocation, and ends its buffer. b1 is as long, and was never written. */
void planted_run(const char *body);

#endif
