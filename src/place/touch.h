/* Making pages present before CUDA pins them. It would do that on one thread, and stall every other
 * call meanwhile. It also tells what the CPU may do with a page. */
#ifndef GP_TOUCH_H
#define GP_TOUCH_H

#include "observe/error.h"

/* These two share a large range with more threads, which inherit the caller's CPUs and signal mask.
 * So only the pool's own threads call them. */

/* For whole pages that have just been mapped. */
gpupool_status gp_touch_new(char *start, size_t bytes);

/* For memory of the application, whose contents stay as they are. What the system will not make
 * present is left as it is. Returns whether any of the range is mapped read-only. */
bool gp_touch_existing(char *start, size_t bytes);

/* Whether the CPU may only read some of [start, end). This is slow, and any thread may call it. */
bool gp_is_mapped_read_only(uintptr_t start, uintptr_t end);

/* False only if the system says that the CPU cannot read the byte. */
bool gp_may_be_readable(const void *address);

#endif
