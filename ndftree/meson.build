py.install_sources(
  '__init__.py',
  '__main__.py',
  '_adam.py',
  '_atomic.py',
  '_automatic.py',
  '_base.py',
  '_cluster.py',
  '_container.py',
  '_conversion.py',
  '_files.py',
  '_forest.py',
  '_grown.py',
  '_growth.py',
  '_migrations.py',
  '_parameters.py',
  '_progress.py',
  '_sequences.py',
  '_state.py',
  '_targets.py',
  '_threads.py',
  '_tree.py',
  '_typing.py',
  '_versions.py',
  'metrics.py',
  'py.typed',
  'torch.py',
  subdir: 'ndftree',
)
foreach package : [
  '_c_export', '_cli', '_compression', '_image', '_input', '_soft', 'dask', 'inspection', 'io',
]
  install_subdir(
    package, install_dir: py.get_install_dir() / 'ndftree', exclude_directories: '__pycache__',
  )
endforeach

subdir('_core')
