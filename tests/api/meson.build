suites += {'reduce': {
  'sources': files('reduce_errors.c', 'reduce_indices.c', 'reduce_numerics.c', 'reduce_outputs.c',
                   'reduce_routes.c', 'reduce_support.c'),
  'dependencies': [samples_dep]}}
