project('gpupool', 'c',
  version: '0.2.0',
  meson_version: '>=1.0.0',
  default_options: ['c_std=c11', 'buildtype=release', 'warning_level=2'],
)

cc = meson.get_compiler('c')
add_project_arguments('-D_GNU_SOURCE', '-ffp-contract=off', language: 'c')
add_project_arguments(
  cc.get_supported_arguments(
    '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wvla', '-Wformat=2',
    '-Wno-missing-field-initializers'),
  language: 'c')

threads_dep = dependency('threads')
hwloc_dep = dependency('hwloc', version: '>=2.1', required: false)
if not hwloc_dep.found()
  # A site's module may have no hwloc.pc, and conda-forge's names packages that it does not bring.
  hwloc_dep = cc.find_library('hwloc', required: false)
  if not hwloc_dep.found() or not cc.has_header_symbol('hwloc.h', 'HWLOC_OBJ_DIE')
    error('gpupool needs hwloc 2.1 or later (libhwloc-dev); see docs/embedding.md')
  endif
endif
math_dep = cc.find_library('m', required: false)
dl_dep = cc.find_library('dl', required: false)

public_headers = files('include/gpupool.h', 'include/gpupool.hpp')
cpp_header_parts = files(
  'include/gpupool/arrays.hpp', 'include/gpupool/error.hpp', 'include/gpupool/job.hpp')
public_include = include_directories('include')
private_include = include_directories('include', 'kernels', 'src')

subdir('kernels')
subdir('src')
subdir('bench')
subdir('tests')

summary(
  {'CUDA backend': have_cuda, 'MPI add-on': have_mpi, 'Python package': have_python,
   'poolbench': have_bench, 'tests': have_tests},
  bool_yn: true)
