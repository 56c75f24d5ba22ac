# nvcc runs as a plain command: meson's cuda language would link the C++ runtime.
have_cuda = false
device_kernel_objects = []

# A toolkit that the environment names comes before the one on PATH.
named_nvcc = run_command('sh', '-c', 'printf %s "${CUDA_HOME:-$CUDA_PATH}"', check: true).stdout()
nvcc = find_program(named_nvcc == '' ? [] : [named_nvcc / 'bin' / 'nvcc'],
  'nvcc', '/usr/local/cuda/bin/nvcc', '/opt/cuda/bin/nvcc', required: get_option('cuda'))
if not nvcc.found()
  subdir_done()
endif

# nvcc finds its toolkit from the path it is called by, so it must not be called through a link.
cuda_fs = import('fs')
if cuda_fs.is_symlink(nvcc.full_path())
  linked_nvcc = run_command('readlink', '-f', nvcc.full_path(), check: true).stdout().strip()
  if cuda_fs.name(linked_nvcc) == 'nvcc'
    nvcc = find_program(linked_nvcc)
  endif
endif

# A dry run tells where nvcc itself looks, which sees through wrapper scripts. Debian's toolkit is
# in the system's own folders.
cuda_prefixes = []
nvcc_plan = run_command(nvcc, '--dryrun', '-E', '-x', 'cu', '/dev/null', check: false)
foreach line : nvcc_plan.stderr().split('\n')
  if line.startswith('#$ TOP=')
    top = run_command('readlink', '-f', line.substring(7).strip(), check: false)
    cuda_prefixes += top.returncode() == 0 ? [top.stdout().strip()] : []
  endif
endforeach
cuda_prefixes += [cuda_fs.parent(cuda_fs.parent(nvcc.full_path())), '/usr']

cuda_root = ''
foreach prefix : cuda_prefixes
  foreach root : [prefix, prefix / 'targets' / host_machine.cpu_family() + '-linux',
                  prefix / 'targets' / 'sbsa-linux']
    if cuda_root == '' and cuda_fs.is_file(root / 'include' / 'cuda_runtime_api.h')
      cuda_root = root
    endif
  endforeach
endforeach

cuda_library_dirs = []
foreach folder : ['lib64', 'lib', 'lib' / host_machine.cpu_family() + '-linux-gnu']
  if cuda_root != '' and cuda_fs.is_file(cuda_root / folder / 'libcudart_static.a')
    cuda_library_dirs += cuda_root / folder
  endif
endforeach
cudart_library = cc.find_library('cudart_static', dirs: cuda_library_dirs, required: false)

nvcc_codes = run_command(nvcc, '--list-gpu-code', check: false).stdout().split()
nvcc_version = run_command(nvcc, '--version', check: false).stdout()
cuda_problem = ''
if cuda_root == ''
  cuda_problem = 'has no cuda_runtime_api.h beside it'
elif not cudart_library.found()
  cuda_problem = 'has no libcudart_static.a beside it'
elif 'sm_90' not in nvcc_codes or nvcc_version.contains('release 11.')
  cuda_problem = 'is older than CUDA 12'
endif
if cuda_problem != ''
  cuda_problem = '@0@ @1@'.format(nvcc.full_path(), cuda_problem)
  if get_option('cuda').enabled()
    error(cuda_problem + '; set CUDA_HOME to another toolkit, or pass -Dcuda=disabled')
  endif
  warning(cuda_problem + '; building for the CPU only')
  subdir_done()
endif
have_cuda = true

# As -isystem, /usr/include would come before the compiler's own headers.
cuda_headers_dep = declare_dependency(
  compile_args: cuda_root == '/usr' ? [] : ['-isystem', cuda_root / 'include'])
cudart_dep = declare_dependency(dependencies: [
  cuda_headers_dep, cudart_library, cc.find_library('rt', required: false), dl_dep, threads_dep])

# Machine code runs on the later cards of its generation too.
gpu_architectures = get_option('gpu_architectures')
if gpu_architectures.length() == 0
  foreach architecture : ['70', '75', '80', '90', '100', '120']
    gpu_architectures += 'sm_' + architecture in nvcc_codes ? [architecture] : []
  endforeach
endif

nvcc_targets = []
foreach architecture : gpu_architectures
  if 'sm_' + architecture not in nvcc_codes
    error('gpu_architectures has "@0@", but this nvcc builds for @1@'.format(
      architecture, ' '.join(nvcc_codes).replace('sm_', '')))
  endif
  # The newest PTX serves future cards best, and the oldest serves any that the list skips.
  code = 'sm_' + architecture
  if architecture in [gpu_architectures[0], gpu_architectures[-1]]
    code = '[sm_@0@,compute_@0@]'.format(architecture)
  endif
  nvcc_targets += '-gencode=arch=compute_@0@,code=@1@'.format(architecture, code)
endforeach

# Compiles one .cu file, as the command of a custom_target that has a depfile.
nvcc_command = [nvcc, '-O3', '-std=c++17', nvcc_targets, '--threads=0',
  '-Wno-deprecated-gpu-targets', '-Xcompiler=-fPIC,-fvisibility=hidden,-Wall,-Wextra',
  get_option('werror') ? ['-Werror=all-warnings', '-Xcompiler=-Werror'] : [],
  '-I' + meson.project_source_root() / 'include',
  '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@']

# CUDA 13 compresses harder than CUDA 12 unless it is told not to, and a pool then starts later.
nvcc_compression = ['-Xfatbin=-compress-all',
  nvcc_version.contains('release 12.') ? [] : '--compress-mode=speed']

# Without exceptions and guarded statics, the object needs nothing of the C++ runtime.
foreach name : ['array', 'device', 'keys']
  device_kernel_objects += custom_target(name + '_kernels',
    input: name + '.cu',
    output: name + '.o',
    depfile: name + '.d',
    command: nvcc_command + ['-I' + meson.project_source_root() / 'kernels', '--fmad=false',
      '-Xcompiler=-fno-exceptions,-fno-threadsafe-statics', nvcc_compression])
endforeach
