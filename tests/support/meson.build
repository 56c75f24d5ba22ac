# A folder adds a suite for every backend with
#   suites += {'name': {'sources': files(...), 'dependencies': [...]}}
# Optional keys: 'dependencies'; 'standin_sources', which only the stand-in's program gets; and
# 'standin_link_args'. A suite with no 'sources' runs on the stand-in alone.
suites = {}

harness_sources = files('harness.c', 'runner.c', 'test_kernels.c', 'test_memory.c')

product_settings = declare_dependency(
  compile_args: ['-DTEST_HAS_STANDIN=0', '-DTEST_HAS_CUDA=@0@'.format(have_cuda.to_int())],
  include_directories: '.',
  dependencies: [gpupool_dep, cmocka_dep, threads_dep, math_dep, have_cuda ? cudart_dep : []])
product_backend = files('backend_none.c')
if have_cuda
  product_backend = custom_target(input: 'backend_gpu.cu', output: 'backend_gpu.o',
    depfile: 'backend_gpu.d', command: nvcc_command + ['-Xcompiler=-fno-exceptions,-fno-threadsafe-statics'])
endif
product_harness_dep = declare_dependency(
  link_with: static_library('harness', harness_sources, product_backend,
    dependencies: product_settings, build_by_default: false),
  dependencies: product_settings)

standin_settings = declare_dependency(
  compile_args: ['-DTEST_HAS_STANDIN=1', '-DTEST_HAS_CUDA=1'],
  include_directories: '.',
  dependencies: [gpupool_standin_dep, cmocka_dep])
standin_harness_dep = declare_dependency(
  link_with: static_library('harness_standin', harness_sources, 'backend_standin.c',
    dependencies: standin_settings, build_by_default: false),
  dependencies: standin_settings)

suites += {'model': {'standin_sources': files('../standin/self_test.c')}}
