"""Redraw a photograph with a few colours, chosen by K-means. Needs Pillow.

Usage: python examples/quantize_colours.py [photo] [--colours 16] [--out quantized.png]
"""

import argparse

import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_image

from tallymeans import KMeans

parser = argparse.ArgumentParser(description="Redraw a photograph with a few colours.")
parser.add_argument("photo", nargs="?", help="by default, one that scikit-learn ships")
parser.add_argument("--colours", type=int, default=16)
parser.add_argument("--out", default="quantized.png")
options = parser.parse_args()

if options.photo:
    photo = np.asarray(Image.open(options.photo).convert("RGB"))
else:
    photo = load_sample_image("china.jpg")

# The bytes are read where they lie, one row a pixel.
model = KMeans(options.colours, random_state=0).fit(photo.reshape(-1, 3))
palette = model.cluster_centers_.round().astype(np.uint8)
Image.fromarray(palette[model.labels_].reshape(photo.shape)).save(options.out)

error = np.sqrt(model.inertia_ / photo.size)
print(f"Wrote {options.out}: {options.colours} colours, off by {error:.1f} of 255 (RMS).")
