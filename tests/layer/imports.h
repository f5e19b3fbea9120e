/* The rules for imported host pages, which a CPU driver has no need of.
 *
 * A command buffer must acquire a range from the foreign queue before it copies it, and release it
 * before it ends. Semaphores do not cross devices, so while such commands are in flight, another
 * device must not be given commands that write their ranges, or that read what they write. */
#ifndef YOKE_TESTS_LAYER_IMPORTS_H
#define YOKE_TESTS_LAYER_IMPORTS_H

#include "layer.h"

typedef struct page_range {
    struct page_range *next;
    uintptr_t start; /* the host's addresses, which are the same for all devices */
    uintptr_t end;
    bool written;
} page_range;

/* What one command buffer does with imported pages. */
typedef struct page_uses {
    page_range *owned; /* at this point of the recording */
    page_range *copied;
} page_uses;

page_uses *page_uses_of(VkCommandBuffer commands);
void page_uses_clear(page_uses *uses);

/* The first two ignore a buffer that is not imported. */
void imports_note_barrier(VkCommandBuffer commands, const VkBufferMemoryBarrier *barrier);
void imports_note_use(VkCommandBuffer commands, const buffer_record *buffer, uint64_t offset,
                      uint64_t bytes, bool writing);
void imports_check_end(VkCommandBuffer commands);

/* At the submission of commands, and when they have run or been dropped. */
void imports_hold(VkCommandBuffer commands);
void imports_let_go(VkCommandBuffer commands);

#endif
