py.install_sources('__init__.py', subdir: 'ndftree/_core/predict')
foreach name : ['_descent', '_exp', '_predict', '_sweep']
  py.extension_module(name, name + '.pyx', subdir: 'ndftree/_core/predict', kwargs: extension)
endforeach
