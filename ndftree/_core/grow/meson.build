py.install_sources('__init__.py', subdir: 'ndftree/_core/grow')
foreach name : [
  '_batch', '_builder', '_criterion', '_deviance', '_feature_sampler', '_likelihood', '_network',
  '_node', '_splitter', '_start', '_threshold', '_whiten',
]
  py.extension_module(name, name + '.pyx', subdir: 'ndftree/_core/grow', kwargs: extension)
endforeach
