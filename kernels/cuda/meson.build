nvcc = find_program('nvcc', '/usr/local/cuda/bin/nvcc', required: get_option('cuda'))
have_cuda = nvcc.found()
device_kernel_objects = []
if have_cuda
  cuda_root = import('fs').parent(import('fs').parent(nvcc.full_path()))
  cuda_library_dirs = [cuda_root / 'lib64', cuda_root / 'lib']
  cuda_headers_dep = declare_dependency(compile_args: ['-isystem', cuda_root / 'include'])
  cudart_dep = declare_dependency(dependencies: [
    cuda_headers_dep, cc.find_library('cudart_static', dirs: cuda_library_dirs),
    cc.find_library('rt', required: false), dl_dep, threads_dep])
  nvcc_command = [nvcc, '-O3', '-std=c++17', '-Xcompiler=-fPIC,-fvisibility=hidden',
    '-gencode=arch=compute_90,code=sm_90', '-I' + meson.project_source_root() / 'include',
    '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@']
endif
