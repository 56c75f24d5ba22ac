/* The JSON files that the library writes on request. */
#ifndef GP_OUTPUT_H
#define GP_OUTPUT_H

#include <gpupool.h>
#include <stdio.h>

typedef struct gp_output gp_output;

/* Prepares to write the file that `pattern` names (%p is the process id, %% a percent sign), so
 * that a bad path is an error now and not at the end. `setting` names the path's origin in
 * messages. Pools of one process that name the same file get files of their own. */
gpupool_status gp_output_open(const char *setting, const char *pattern, gp_output **output);

FILE *gp_output_stream(gp_output *output);

/* Frees `output`, and reports any failure to write. Without `keep`, a file that was already there
 * stays as it was. A null output is fine. */
gpupool_status gp_output_close(gp_output *output, bool keep);

/* Writes any bytes as a quoted, valid JSON string. */
void gp_output_string(FILE *stream, const char *text);

#endif
