py.install_sources('__init__.py', '_trace.py', subdir: 'ndftree/_core/threads')
foreach name : ['_monitor', '_scheduler']
  py.extension_module(name, name + '.pyx', subdir: 'ndftree/_core/threads', kwargs: extension)
endforeach
py.extension_module(
  '_parallel', '_parallel.pyx', subdir: 'ndftree/_core/threads',
  kwargs: extension + {'dependencies': extension['dependencies'] + openmp},
)
