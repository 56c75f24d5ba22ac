/* The command line: reading it into a run, and explaining it. */
#ifndef POOLBENCH_OPTIONS_H
#define POOLBENCH_OPTIONS_H

#include "core/lifetime.h"

#include <stdio.h>

/* Reads the words that follow the command's name, which must outlive the run. After --help it
 * looks no further. */
bool options_parse(bench_run *run, int count, char *const *words);

/* Sets the command's presets, and the common options that were typed for `parent`. */
bool options_inherit(bench_run *run, const bench_run *parent);

/* Whether `word` is a common option whose value is the next word. */
bool option_takes_next_word(const char *word);

/* Parses `text` into the option's target, and records it in the result's settings. */
bool option_assign(bench_run *run, const command_option *option, const char *text);

/* The command of that name, or null after rejecting it with a suggestion. */
const bench_command *command_find(bench_run *run, const char *name);

void help_print_commands(FILE *out);
void help_print_command(FILE *out, bench_run *run);

#endif
