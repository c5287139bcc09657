project(
  'ndftree', 'c', 'cython',
  version: '0.2.0',
  license: 'BSD-3-Clause',
  meson_version: '>= 1.3',
  default_options: ['buildtype=release', 'c_std=gnu11'],
)

py = import('python').find_installation(pure: false)
cc = meson.get_compiler('c')
if cc.get_argument_syntax() != 'gcc'
  error('ndftree uses vector extensions, and needs GCC or Clang.')
endif

# Predictions must be the same everywhere, so only the training kernels may fuse multiply-adds.
add_project_arguments('-ffp-contract=off', '-fno-math-errno', '-fno-trapping-math', language: 'c')

subdir('ndftree')
subdir('tests')
