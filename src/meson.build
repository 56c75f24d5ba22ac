subdir('observe')
subdir('place')

core_sources = files()
cuda_backend_sources = files()
no_cuda_sources = files()

core_dependencies = [threads_dep, hwloc_dep, math_dep, dl_dep]

# Everything that is the same with CUDA, without it, and on the tests' stand-in for it.
core_library = static_library('gpupool_core', core_sources, observe_sources, place_sources,
  include_directories: private_include,
  dependencies: [core_dependencies, observe_dependencies],
  link_whole: host_kernel_libraries,
  gnu_symbol_visibility: 'hidden',
  pic: true)

subdir('library')
