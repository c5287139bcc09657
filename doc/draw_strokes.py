import matplotlib.pyplot as plt
import numpy as np
from skimage import data, draw

from ndftree import NeuralDecisionForestSegmenter, inspection

image = data.immunohistochemistry()
lines = {  # each from one row and column to another
    "gland": [(30, 30, 235, 210), (60, 350, 270, 420), (200, 15, 490, 130), (150, 290, 30, 240)],
    "stroma": [(240, 110, 440, 225), (290, 170, 250, 300), (30, 480, 380, 440)],
    "lumen": [(300, 8, 380, 35), (440, 10, 500, 25), (120, 340, 180, 372)],
}
strokes = np.full(image.shape[:2], 255, np.uint8)
for label, of_class in enumerate(lines.values()):
    for line in of_class:
        for row, column in zip(*draw.line(*line), strict=True):
            strokes[row - 3 : row + 4, column - 3 : column + 4] = label

segmenter = NeuralDecisionForestSegmenter(ignore_label=255, random_state=0).fit(image, strokes)

_, (left, right) = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
shared = {"class_names": dict(enumerate(lines)), "ignore_label": 255}
inspection.plot_overlay(image, strokes, alpha=1, ax=left, **shared).get_legend().remove()
inspection.plot_overlay(image, segmenter.predict(image), ax=right, **shared)
left.set_title("Ten strokes")
right.set_title("Every pixel labelled")
