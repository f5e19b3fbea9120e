#include "hal/unusable_gpus.h"

#include "base/numbers.h"
#include "os/host_gpus.h"

#include <string.h>

typedef struct vendor {
    uint32_t id;
    const char *name;
    const char *kernel_driver;
    const char *vulkan_driver;
    const char *container_remedy;
} vendor;

static const vendor vendors[] = {
    {PCI_VENDOR_AMD, "AMD", "amdgpu and its firmware (Debian: firmware-amd-graphics)",
     "mesa-vulkan-drivers", "--device /dev/dri"},
    {PCI_VENDOR_INTEL, "Intel", "i915 or xe, and its firmware (Debian: firmware-misc-nonfree)",
     "mesa-vulkan-drivers", "--device /dev/dri"},
    {PCI_VENDOR_NVIDIA, "NVIDIA", "NVIDIA's (Debian: nvidia-driver)", "nvidia-vulkan-icd",
     "--gpus all -e NVIDIA_DRIVER_CAPABILITIES=all"},
};

typedef struct survey {
    const hal_info *offered;
    size_t count;
    text *lines;
} survey;

static bool is_offered(const survey *s, const host_gpu *gpu) {
    for (size_t i = 0; i < s->count; i++) {
        const hal_info *info = &s->offered[i];
        /* A GPU whose driver gives no address may be any that the process can reach. */
        bool may_be = !info->pci_address[0] && info->type != YK_DEVICE_CPU;
        if (strcmp(info->pci_address, gpu->pci_address) == 0 ||
            (may_be && gpu->access == NODE_OPEN)) {
            return true;
        }
    }
    return false;
}

static void add_remedy(text *lines, const host_gpu *gpu, const vendor *maker) {
    const char *bound = gpu->kernel_driver.text;
    if (!*bound) {
        text_add(lines, "no kernel driver is bound to it; install %s", maker->kernel_driver);
    } else if (!gpu->node.text[0] || strcmp(bound, "nouveau") == 0 ||
               strcmp(bound, "radeon") == 0) {
        text_add(lines, "it is bound to the kernel driver %s; it needs %s", bound,
                 maker->kernel_driver);
    } else if (gpu->access == NODE_MISSING) {
        text_add(lines, "%s does not exist; in a container, pass the GPU in (docker run %s)",
                 gpu->node.text, maker->container_remedy);
    } else if (gpu->access == NODE_WITHHELD) {
        text_add(lines, "this job's control group withholds it; to use it, ask the job scheduler "
                        "or the container runtime for it");
    } else if (gpu->access == NODE_FORBIDDEN) {
        text_add(lines,
                 "no permission to open %s; join its group (sudo usermod -aG %s $USER) and log in "
                 "again",
                 gpu->node.text, gpu->node_group.text);
    } else {
        text_add(lines,
                 "no Vulkan driver offers it; install one that is recent enough (Debian: %s), and "
                 "check that VK_DRIVER_FILES does not leave it out",
                 maker->vulkan_driver);
    }
}

static void describe(const host_gpu *gpu, void *user) {
    const survey *s = user;
    for (const vendor *maker = vendors; maker < vendors + COUNT_OF(vendors); maker++) {
        if (maker->id == gpu->vendor && !is_offered(s, gpu)) {
            text_add(s->lines, "%s GPU %04x:%04x at %s: ", maker->name, gpu->vendor, gpu->model,
                     gpu->pci_address);
            add_remedy(s->lines, gpu, maker);
            text_add(s->lines, "\n");
        }
    }
}

void unusable_gpus_describe(const char *root, const hal_info *offered, size_t count, text *lines) {
    host_gpus_visit(root, describe, &(survey){offered, count, lines});
}
