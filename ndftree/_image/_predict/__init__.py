"""Labels an image, tile by tile.

A `Labeller` reads each tile with a halo, so that no tiling changes the result. It may run the last
forest on a coarse grid, and refine that. A `Checkpoint` lists the tiles that are done.
"""
