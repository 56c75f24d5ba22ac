host_kernel_libraries = [
  static_library('gpupool_host', '../partial.c', 'copy.c', 'reduce.c',
    include_directories: private_include,
    gnu_symbol_visibility: 'hidden',
    pic: true),
]
