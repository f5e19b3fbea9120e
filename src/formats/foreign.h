/* Files that people give in place of the ones that Yoke reads. */
#ifndef YOKE_FORMATS_FOREIGN_H
#define YOKE_FORMATS_FOREIGN_H

#include "base/input.h"

/* Fails with YK_ERROR_INPUT, and says what to do, if the file is a PyTorch pickle or a Git LFS
 * pointer. */
yk_status foreign_check(const input_file *file, yk_failure *failure);

#endif
