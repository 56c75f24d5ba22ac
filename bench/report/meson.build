bench_commands += files('report.c', 'compare.c')
bench_sources += files('axis.c', 'chart.c', 'draw.c', 'html.c', 'page.c', 'saved.c', 'style.c')
