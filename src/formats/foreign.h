/* Files that people give in place of the ones that Yoke reads. */
#ifndef YOKE_FORMATS_FOREIGN_H
#define YOKE_FORMATS_FOREIGN_H

#include "os/input.h"

/* Both fail with YK_ERROR_INPUT, and say what the file is and what to do. */

/* For weights and pictures: refuses pickles, archives, NumPy's and HDF5 files, and Git LFS
 * pointers. */
yk_status foreign_check(const input_file *file, yk_failure *failure);

/* For a file of samples or tokens: also refuses text, tables and single pictures. */
yk_status foreign_check_data(const input_file *file, yk_failure *failure);

#endif
