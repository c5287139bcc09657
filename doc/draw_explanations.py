"""Draw the picture of explanations.md, from two figures of a report."""

import base64
import io
import re
import tempfile
from pathlib import Path

from PIL import Image
from sklearn.datasets import load_diabetes

from ndftree import NeuralDecisionForestRegressor, inspection

X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
model = NeuralDecisionForestRegressor(random_state=0).fit(X[:300], y[:300])
with tempfile.TemporaryDirectory() as folder:
    inspection.write_report(model, report := Path(folder, "report.html"), X[300:], y[300:])
    page = report.read_text("utf-8").partition("Why rows get their predictions")[2]

sources = re.findall('base64,([^"]+)', page)[:2]
left, right = (Image.open(io.BytesIO(base64.b64decode(source))) for source in sources)
both = Image.new("RGB", (left.width + right.width, max(left.height, right.height)), "white")
both.paste(left)
both.paste(right, (left.width, 0))
both.quantize().save(Path(__file__).parent / "pictures/explanations.png", optimize=True)
