fake_nvml = shared_library('nvidia-ml', 'fake_nvml.c', soversion: '1')

refusing = executable('refusing', 'refusing.c', 'refusal.c')

# A program that knows nothing of gpupool, for tools/two-socket-guest to bind and to inspect.
executable('foreign', 'foreign.c', dependencies: threads_dep)

place_test_dep = declare_dependency(
  compile_args: ['-DSOURCE_ROOT="@0@"'.format(meson.project_source_root()),
    '-DFAKE_NVML="@0@"'.format(fake_nvml.full_path())],
  link_with: fake_nvml,
  include_directories: private_include)

# The cases of guest.c run only on request, in tools/two-socket-guest.
suites += {'place': {
  'standin_sources': files('binding.c', 'guest.c', 'helpers.c', 'interrupts.c', 'limits.c',
    'policies.c', 'queries.c', 'ranks.c', 'real_machines.c', 'refusal.c', 'variables.c'),
  'dependencies': [place_test_dep],
}}

if is_variable('bench_library')
  suites += {'findings': {
    'standin_sources': [files('findings.c'), cuda_info_source],
    'dependencies': [declare_dependency(include_directories: bench_include,
      link_with: bench_library, dependencies: bench_dependencies)],
  }}
endif

bench_tests += files('test_bind.py', 'test_inspect.py', 'test_machine.py')
