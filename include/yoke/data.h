/* Data sets. */
#ifndef YOKE_DATA_H
#define YOKE_DATA_H

#include <yoke/tensor.h>

#endif
