/* Telling other runs that this one writes a file. */
#ifndef YOKE_TOOLS_CLI_OUTPUTS_CLAIMS_H
#define YOKE_TOOLS_CLI_OUTPUTS_CLAIMS_H

#include "base/arena.h"
#include "base/failure.h"

/* Starts as {0}. A claim leaves nothing on the disk, and ends with its process at the latest. */
typedef LIST(int) claim_list;

/* The file need not exist. Fails with YK_ERROR_ARGUMENT if it has been claimed already, under any
 * of its names. On a file system without locks every claim succeeds. */
yk_status claims_add(claim_list *claims, const char *path, yk_failure *failure);
void claims_release(claim_list *claims);

#endif
