/* Whether devices that work together import each other's outboxes, or the host copies their
 * messages. The choice changes a run's speed, and none of its bits. */
#ifndef YOKE_DEVICES_HOST_IMPORT_H
#define YOKE_DEVICES_HOST_IMPORT_H

#include "devices/survey.h"

#include <limits.h>

/* Whether the device can import, and its driver is known to charge a submission nothing for each
 * imported page. */
bool host_import_suits(const hal_info *info);

/* Why the chosen devices cannot import, or must not unless the user insists; or empty. */
phrase host_import_obstacle(const yk_device_list *list);

/* The choice for devices without a profile. */
bool host_import_default(const yk_device_list *list);

/* `wanted` is as in yk_options.host_import. Fails with YK_ERROR_ARGUMENT. */
yk_status host_import_choose(const yk_device_list *list, const char *wanted, bool *imports,
                             yk_failure *failure);

/* Stores the choice for every run on these models of device with these drivers, however many of
 * each it has, and gives the file. Fails with YK_ERROR_OUTPUT. */
yk_status host_import_keep(const yk_device_list *list, bool imports, char path[PATH_MAX],
                           yk_failure *failure);

#endif
