place_sources = files(
  'settings.c',
  'bind.c',
  'devices.c',
  'interrupts.c',
  'kernel.c',
  'launcher.c',
  'limits.c',
  'links.c',
  'machine.c',
  'nearness.c',
  'nvml.c',
  'pages.c',
  'place.c',
  'plan.c',
  'query.c',
  'ranks.c',
  'report.c',
  'set.c',
  'topology.c',
  'touch.c',
)

# What reads the user's settings and needs no hwloc, so that it can be fuzzed alone.
setting_parser_sources = files('../observe/error.c', 'settings.c', 'set.c')
