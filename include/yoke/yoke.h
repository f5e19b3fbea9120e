/* Yoke trains neural networks on all the GPUs of a host. This header includes all the other public
 * headers except mpi.h. */
#ifndef YOKE_YOKE_H
#define YOKE_YOKE_H

#include <yoke/attention.h>
#include <yoke/checkpoint.h>
#include <yoke/context.h>
#include <yoke/custom.h>
#include <yoke/data.h>
#include <yoke/devices.h>
#include <yoke/indexing.h>
#include <yoke/inspect.h>
#include <yoke/layers.h>
#include <yoke/lora.h>
#include <yoke/models.h>
#include <yoke/ops.h>
#include <yoke/optimizer.h>
#include <yoke/parameters.h>
#include <yoke/placement.h>
#include <yoke/pretrained.h>
#include <yoke/tensor.h>
#include <yoke/types.h>
#include <yoke/version.h>
#include <yoke/weights.h>
#include <yoke/windows.h>

#endif
