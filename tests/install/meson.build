# The script `run` here builds the project several times over, so only CI calls it.
test('abi', find_program('python3'),
  args: [files('abi.py'), gpupool_libraries.get_shared_lib(), cc.cmd_array()],
  protocol: 'tap', suite: 'plain', timeout: 120)
