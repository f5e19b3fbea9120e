/* The loader behind the mock. */
#ifndef YOKE_TESTS_OPENCL_MOCK_REAL_H
#define YOKE_TESTS_OPENCL_MOCK_REAL_H

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <CL/cl_ext.h>
#include <dlfcn.h>

#define REAL(function) (__extension__(__typeof__(function) *) dlsym(RTLD_NEXT, #function))

#endif
