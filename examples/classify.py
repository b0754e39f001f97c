"""Names what is in a photo, with a classifier that takes 8-bit pixels and carries its labels.

python classify.py mobilenet_v2_uint8.tflite photo.jpg
"""

import sys

import numpy as np
from PIL import Image, ImageOps

import dunnock

model, photo = sys.argv[1:]
session = dunnock.Session(model)
(image,), (scores,) = session.inputs, session.outputs
_, height, width, _ = image.default_shape or ()
pixels = ImageOps.exif_transpose(Image.open(photo)).convert("RGB").resize((width, height))

outputs = session.run({image.name: np.asarray(pixels)[None]})

values = scores.dequantize(outputs[scores.name])[0]
for index in values.argsort()[::-1][:3]:
    print(f"{index:4} {values[index]:.3f} {session.labels[index] if session.labels else ''}")
