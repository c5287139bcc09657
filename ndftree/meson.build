py.install_sources(
  '__init__.py', '__main__.py', '_boosting.py', '_forest.py', '_tree.py', '_view.py',
  'metrics.py', 'napari.yaml', 'py.typed', 'torch.py',
  subdir: 'ndftree',
)
foreach package : [
  '_base', '_cli', '_compression', '_fit', '_format', '_image', '_input', '_interop', '_napari',
  '_soft', '_utils', 'dask', 'inspection', 'io',
]
  install_subdir(
    package, install_dir: py.get_install_dir() / 'ndftree', install_tag: 'python-runtime',
    exclude_directories: [
      '__pycache__', '_blocks/__pycache__', '_boosted/__pycache__', '_c/__pycache__',
      '_onnx/__pycache__', '_written/__pycache__',
    ],
  )
endforeach

subdir('_core')
