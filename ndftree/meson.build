py.install_sources(
  '__init__.py',
  '_automatic.py',
  '_base.py',
  '_demo.py',
  '_forest.py',
  '_grown.py',
  '_growth.py',
  '_parameters.py',
  '_progress.py',
  '_targets.py',
  '_threads.py',
  '_tree.py',
  '_typing.py',
  '_versions.py',
  'py.typed',
  subdir: 'ndftree',
)
install_subdir('_input', install_dir: py.get_install_dir() / 'ndftree', exclude_directories: '__pycache__')

subdir('_core')
