"""The napari plugin, which napari finds through napari.yaml."""
