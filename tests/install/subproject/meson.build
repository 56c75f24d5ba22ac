project('application', 'c')

executable('with_shared', 'sum.c', dependencies: dependency('gpupool'))
executable('with_static', 'sum.c', dependencies: dependency('gpupool', static: true))
