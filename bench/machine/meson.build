bench_commands += files('topo.c', 'numa.c', 'doctor.c')
bench_sources += files(
  'findings.c',
  'numa_verdict.c',
  'shuttle.c',
  'survey.c',
  'tree.c',
  'wording.c',
)
