/* What `yoke tune` chose for a model of device, for each driver that it has run on. */
#ifndef YOKE_DEVICES_PROFILE_H
#define YOKE_DEVICES_PROFILE_H

#include "hal/hal.h"
#include "kernels/kernel.h"
#include "os/disk_cache.h"

#include <jansson.h>
#include <limits.h>

typedef enum profile_state {
    PROFILE_ABSENT,
    PROFILE_IN_USE,
    PROFILE_DAMAGED,
    PROFILE_STALE, /* made with another driver, or with settings that this build lacks */
} profile_state;

typedef struct profile {
    profile_state state;
    uint8_t settings[KNOB_COUNT]; /* the defaults, unless it is in use */
    char path[PATH_MAX];          /* empty if there is no folder for profiles */
} profile;

void profile_read(const hal_info *info, profile *found);

/* Adds a sentence on its state, with the remedy if it cannot be used. */
void profile_describe(const profile *p, text *out);

/* Keeps what the file has for other drivers. Fails with YK_ERROR_OUTPUT. */
yk_status profile_write(const hal_info *info, const uint8_t *settings, yk_failure *failure);

/* Writes any entry of the profile folder, and gives its file. Fails with YK_ERROR_OUTPUT. */
yk_status profile_store(disk_cache_key key, const char *content, char path[PATH_MAX],
                        yk_failure *failure);

/* The API, as the keys of those entries spell it. */
const char *profile_api_name(hal_api api);

/* An object with a name for each setting that is not the default; NULL for lack of memory. */
json_t *settings_export(const uint8_t *settings);

/* False, and changes nothing, for anything but such an object with names that this build has. */
bool settings_import(json_t *names, uint8_t *settings);

/* Adds "packed 6x32, attention shared-32" for such an object, or "the default settings". */
void settings_describe(json_t *names, text *out);

#endif
