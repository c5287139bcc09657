subdir('kernels')

py.install_sources('__init__.py', '_layout.py', subdir: 'ndftree/_core')

checks = get_option('checked') ? 'True' : 'False'
cython_args = [
  '-Xlanguage_level=3', '-Xcdivision=True', '-Xwraparound=False', '-Xauto_pickle=False',
  '-Xboundscheck=' + checks, '-Xinitializedcheck=' + checks,
]
openmp = dependency('openmp', language: 'c', required: get_option('openmp'))
libm = cc.find_library('m', required: false)

foreach name : [
  '_batch', '_boxes', '_builder', '_criterion', '_cutter', '_deck', '_dense', '_kernels',
  '_monitor', '_network', '_node', '_predict', '_soft', '_source', '_splitter', '_squash', '_start',
  '_survey', '_testing', '_tree', '_tuner', '_votes', '_whiten',
]
  py.extension_module(
    name, name + '.pyx',
    cython_args: cython_args,
    include_directories: 'kernels',
    dependencies: [openmp, libm],
    link_with: name == '_kernels' ? kernels : [],
    install: true,
    subdir: 'ndftree/_core',
  )
endforeach
