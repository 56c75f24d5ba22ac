test('route-cost',
  executable('cost', 'cost.c',
    include_directories: private_include,
    link_with: core_library,
    dependencies: [cmocka_dep, core_dependencies]),
  protocol: 'tap')
