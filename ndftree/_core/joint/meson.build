py.install_sources('__init__.py', subdir: 'ndftree/_core/joint')
foreach name : ['_dense', '_soft', '_survey', '_tuner']
  py.extension_module(name, name + '.pyx', subdir: 'ndftree/_core/joint', kwargs: extension)
endforeach
