/* The version of Yoke. A program that is built against one release runs with every later
 * release. */
#ifndef YOKE_VERSION_H
#define YOKE_VERSION_H

#include <yoke/types.h>

/* The version of these headers. A release that adds to the API raises the minor number. */
#define YK_VERSION_MAJOR 1
#define YK_VERSION_MINOR 1
#define YK_VERSION_PATCH 0

/* Returns the version of the library that is running, such as "1.1.0". The library owns the
 * string. */
YK_API const char *yk_version(void);

#endif
