"""Finds objects in a photo with an SSD detector, and draws their boxes.

python detect.py ssd_mobilenet_v1_uint8.tflite coco_labels.txt photo.jpg boxes.png
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps

import dunnock

model, label_file, source, target = sys.argv[1:]
session = dunnock.Session(model)
labels = Path(label_file).read_text("utf-8-sig").splitlines()
_, height, width, _ = session.inputs[0].default_shape or ()
photo = ImageOps.exif_transpose(Image.open(source)).convert("RGB")

boxes, classes, scores, count = session.run(np.asarray(photo.resize((width, height)))[None]).values()

pen = ImageDraw.Draw(photo)
for box, kind, score in zip(boxes[0, : int(count[0])], classes[0], scores[0], strict=False):
    if score >= 0.5:
        top, left, bottom, right = box * [photo.height, photo.width, photo.height, photo.width]
        caption = f"{labels[int(kind)]} {score:.0%}"
        pen.rectangle((left, top, right, bottom), outline="red", width=3)
        pen.text((left + 5, top + 5), caption, fill="red")
        print(caption)
photo.save(target)
