py.install_sources('__init__.py', subdir: 'ndftree/_core/encode')
foreach name : ['_levels', '_out_of_fold', '_squash', '_terms']
  py.extension_module(name, name + '.pyx', subdir: 'ndftree/_core/encode', kwargs: extension)
endforeach
