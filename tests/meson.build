# Only an installation that asks for the tag 'tests' gets this module.
py.extension_module(
  '_testing', '_testing.pyx', subdir: 'ndftree/_core', install_tag: 'tests',
  kwargs: extension + {'cython_args': cython_args + ['-I', meson.project_source_root()]},
)
