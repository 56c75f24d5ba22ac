observe_sources = files('error.c', 'sized.c')
observe_dependencies = []
