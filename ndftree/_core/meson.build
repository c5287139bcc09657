subdir('kernels')

py.install_sources('__init__.py', '_layout.py', subdir: 'ndftree/_core')

checks = get_option('checked') ? 'True' : 'False'
cython_args = [
  '-Xlanguage_level=3', '-Xcdivision=True', '-Xwraparound=False', '-Xauto_pickle=False',
  '-Xboundscheck=' + checks, '-Xinitializedcheck=' + checks, '--shared=ndftree._core._cyutility',
]
# threads/_parallel.pyx says why macOS and Windows do without it.
has_clashing_runtimes = host_machine.system() in ['darwin', 'windows']
openmp = dependency(
  'openmp', language: 'c', required: get_option('openmp').disable_auto_if(has_clashing_runtimes),
)
libm = cc.find_library('m', required: false)

extension = {
  'cython_args': cython_args,
  'include_directories': include_directories('kernels', 'threads'),
  'dependencies': [libm, dependency('threads')],
  'install': true,
}

# Cython's own support code is compiled once, not into every module.
utility = custom_target(
  output: '_cyutility.c',
  command: [meson.get_compiler('cython').cmd_array(), '--generate-shared=@OUTPUT@'],
)
py.extension_module('_cyutility', utility, install: true, subdir: 'ndftree/_core')

foreach name : ['_kernels', '_source', '_tree', '_values', '_votes']
  py.extension_module(
    name, name + '.pyx', link_with: name == '_kernels' ? kernels : [], subdir: 'ndftree/_core',
    kwargs: extension,
  )
endforeach

foreach folder : ['boost', 'encode', 'grow', 'joint', 'pixels', 'predict', 'shapley', 'threads']
  subdir(folder)
endforeach
