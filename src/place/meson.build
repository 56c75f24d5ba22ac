place_sources = files(
  '../settings.c',
  'devices.c',
  'kernel.c',
  'machine.c',
  'nearness.c',
  'pages.c',
  'place.c',
  'plan.c',
  'report.c',
  'set.c',
  'topology.c',
)
