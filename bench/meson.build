bench_wanted = get_option('bench').disable_auto_if(meson.is_subproject())
jansson_dep = dependency('jansson', version: '>=2.11', required: bench_wanted)
have_bench = jansson_dep.found()
if not have_bench
  subdir_done()
endif

bench_include = [public_include, include_directories('.')]

# The command table, in the order of --help: NAME.c defines NAME_command.
bench_commands = []
# These and the commands are compiled once, and linked both into poolbench and into the tests'
# copy of it on the stand-in for CUDA.
bench_sources = []
bench_dependencies = [jansson_dep, threads_dep, math_dep, dl_dep]
# What only one of the two programs gets.
bench_product_sources = []
bench_product_dependencies = []
bench_standin_sources = []
bench_standin_dependencies = []

subdir('machine')
subdir('gpu')
subdir('experiments')
subdir('peers')
