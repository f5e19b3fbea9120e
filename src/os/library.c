#include "os/library.h"

#include <dlfcn.h>
#include <string.h>

yk_status library_load(const char *file, const library_function *functions, size_t count,
                       void *table, yk_failure *failure) {
    void *library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        return FAIL(failure, YK_ERROR_NO_DEVICE, "%s", dlerror());
    }
    for (size_t i = 0; i < count; i++) {
        void *address = dlsym(library, functions[i].name);
        if (!address) {
            return FAIL(failure, YK_ERROR_NO_DEVICE, "%s lacks %s", file, functions[i].name);
        }
        memcpy((char *)table + functions[i].offset, &address, sizeof address);
    }
    return YK_OK;
}
