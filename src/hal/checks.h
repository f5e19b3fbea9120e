/* Refusing what a driver would take as undefined behaviour. Failures are YK_ERROR_ARGUMENT. */
#ifndef YOKE_HAL_CHECKS_H
#define YOKE_HAL_CHECKS_H

#include "hal/back_end.h"

yk_status check_source(const hal_device *device, const hal_source *source, yk_failure *failure);
yk_status check_host_range(hal_range range, yk_failure *failure);
yk_status check_commands(const hal_device *device, hal_queue queue, const hal_command *commands,
                         size_t count, yk_failure *failure);

#endif
