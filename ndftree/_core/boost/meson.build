py.install_sources('__init__.py', subdir: 'ndftree/_core/boost')
foreach name : [
  '_bag', '_bins', '_drawn', '_histogram_splitter', '_leaves', '_losses', '_newton', '_rows',
]
  py.extension_module(name, name + '.pyx', subdir: 'ndftree/_core/boost', kwargs: extension)
endforeach
