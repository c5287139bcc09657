py.install_sources('__init__.py', subdir: 'ndftree/_core/shapley')
foreach name : ['_coalitions', '_paths', '_shapley']
  py.extension_module(name, name + '.pyx', subdir: 'ndftree/_core/shapley', kwargs: extension)
endforeach
