/* What others need of the benchmarks of matmul and convolution. */
#ifndef YOKE_TOOLS_BENCH_PRODUCTS_H
#define YOKE_TOOLS_BENCH_PRODUCTS_H

#include "devices/workload.h"
#include "tools/bench/session.h"
#include "tools/check/reference.h"

/* One element of a matmul or a convolution, in double precision. The operands are row-major. */
reference_sum bench_product_reference(const workload *w, const float *first, const float *second,
                                      size_t index);

/* Times and checks one product on the session's runner, without a report. */
yk_status bench_time_product(const session *s, const char *name, const workload *work,
                             samples *seconds);

#endif
