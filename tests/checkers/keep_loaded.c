/* Linked into sanitized programs. The Vulkan loader unloads a driver with its last instance, and
 * what the driver's globals held then looks leaked. Keeping it loaded hides no real leak, as a
 * suppression of the driver's allocations would. */
#include <dlfcn.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's is reserved. */
int dlclose(void *library) {
    (void)library;
    return 0;
}
