py.install_sources(
  '__init__.py',
  '_base.py',
  '_categories.py',
  '_checks.py',
  '_encoder.py',
  '_forest.py',
  '_growth.py',
  '_progress.py',
  '_scaling.py',
  '_table.py',
  '_threads.py',
  '_tree.py',
  'py.typed',
  subdir: 'ndftree',
)

subdir('_core')
