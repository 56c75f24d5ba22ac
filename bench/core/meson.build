bench_parser_sources += files('parse.c')
bench_sources += files(
  'document.c',
  'format.c',
  'help.c',
  'interrupts.c',
  'measure.c',
  'names.c',
  'option_values.c',
  'options.c',
  'pools.c',
  'result.c',
  'run.c',
  'series.c',
  'text.c',
  'write_csv.c',
  'write_json.c',
  'write_text.c',
)
