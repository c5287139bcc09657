py.install_sources('__init__.py', subdir: 'ndftree/_core/joint')
foreach name : ['_dense', '_soft', '_moments', '_trainer', '_scorer', '_epochs']
  py.extension_module(name, name + '.pyx', subdir: 'ndftree/_core/joint', kwargs: extension)
endforeach
