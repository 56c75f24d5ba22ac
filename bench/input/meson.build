bench_parser_sources += files('npy.c', 'sniff.c')
bench_sources += files('array_file.c')
