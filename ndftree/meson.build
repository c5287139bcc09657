py.install_sources(
  '__init__.py', '__main__.py', '_boosting.py', '_check_build.py', '_ensemble.py', '_forest.py',
  '_object_metrics.py', '_tree.py', '_view.py', 'metrics.py', 'napari.yaml', 'py.typed', 'torch.py',
  subdir: 'ndftree',
)
# Each folder of Python files, with the folders inside it.
packages = {
  '_base': [],
  '_cli': ['_images', '_tables'],
  '_compression': ['_boosted', '_grown', '_trees'],
  '_fit': ['_boosted', '_ensemble', '_grown', '_soft'],
  '_format': [],
  '_image': ['_backbone', '_features', '_input', '_objects', '_predict', '_train'],
  '_input': ['_blocks', '_text', '_written'],
  '_interop': ['_c', '_onnx'],
  '_model': ['_quantiles'],
  '_napari': [],
  '_soft': [],
  '_utils': [],
  'dask': [],
  'inspection': ['_explain', '_plots', '_report'],
  'io': ['_images', '_tables', '_volumes'],
}
foreach package, folders : packages
  caches = ['__pycache__']
  foreach folder : folders
    caches += folder / '__pycache__'
  endforeach
  install_subdir(
    package, install_dir: py.get_install_dir() / 'ndftree', install_tag: 'python-runtime',
    exclude_directories: caches,
  )
endforeach

subdir('_core')
