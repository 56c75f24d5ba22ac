# A folder adds a suite for every backend with
#   suites += {'name': {'sources': files(...), 'dependencies': [...]}}
# Optional keys: 'dependencies'; 'standin_sources', which only the stand-in's program gets; and
# 'standin_link_args'.
suites = {}
