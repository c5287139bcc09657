"""The napari plugin. Its manifest is ../napari.yaml, which napari reads without any import."""
