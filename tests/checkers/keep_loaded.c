/* Linked into sanitized programs. The Vulkan loader unloads a driver with its last instance, and
 * what the driver's globals held then looks leaked. Keeping it loaded hides no real leak, as a
 * suppression of the driver's allocations would. */
#include <dlfcn.h>

int dlclose(void *handle) {
    (void)handle;
    return 0;
}
