/* The release. A program that is built against one runs with every later one. */
#ifndef YOKE_VERSION_H
#define YOKE_VERSION_H

#include <yoke/types.h>

/* Of these headers. A release that adds to the API raises the minor number. */
#define YK_VERSION_MAJOR 1
#define YK_VERSION_MINOR 0
#define YK_VERSION_PATCH 0

/* Of the library that is running, such as "1.0.0". */
YK_API const char *yk_version(void);

#endif
