py.install_sources('__init__.py', subdir: 'ndftree/_core/pixels')
foreach name : ['_boxes', '_packed', '_upsample']
  py.extension_module(name, name + '.pyx', subdir: 'ndftree/_core/pixels', kwargs: extension)
endforeach
