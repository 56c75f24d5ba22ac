gpupool_libraries = both_libraries('gpupool',
  have_cuda ? [cuda_backend_sources, device_kernel_objects] : no_cuda_sources,
  include_directories: private_include,
  dependencies: [core_dependencies, have_cuda ? cudart_dep : []],
  link_whole: core_library,
  gnu_symbol_visibility: 'hidden')

gpupool_dep = declare_dependency(
  link_with: gpupool_libraries.get_shared_lib(),
  include_directories: public_include)
