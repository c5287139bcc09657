# rattler-build build --recipe conda --channel conda-forge
package:
  name: ndftree
  version: 0.2.0

source:
  path: ..

build:
  number: 0
  script: python -m pip install . --no-deps --no-build-isolation
  python:
    entry_points:
      - ndftree = ndftree._cli:main

requirements:
  build:
    - ${{ compiler("c") }}
    - ${{ stdlib("c") }}
    - ninja
  host:
    - if: linux
      then: libgomp
    - python
    - cython >=3.1
    - meson-python >=0.16
    - pip
    - scipy >=1.11
  run:
    - python
    - click >=8.2.1
    - imagecodecs >=2024.12.30
    - joblib >=1.3
    - matplotlib-base >=3.10
    - ${{ "numpy >=2" if win else "numpy >=1.26" }}
    - pandas >=2.2
    - pillow >=10
    - pyarrow >=20
    - python-calamine >=0.12
    - scikit-image >=0.22
    - scikit-learn >=1.7
    - scipy >=1.11.1
    - threadpoolctl >=3.5
    - tifffile >=2024.12.12
    - tqdm >=4.64

tests:
  - script: ndftree demo

about:
  summary: "Neural decision forests: decision trees whose splits are small neural networks"
  license: BSD-3-Clause
  license_file: LICENSE
