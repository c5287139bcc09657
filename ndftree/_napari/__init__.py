"""The napari plugin, which napari finds through napari.yaml."""

import os

# napari looks for the manifest along this path, where an editable install puts no real folder.
if os.path.dirname(__file__) not in __path__:
    __path__.append(os.path.dirname(__file__))
