"""Labels an image, tile by tile."""
