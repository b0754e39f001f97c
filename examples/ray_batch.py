"""Classifies a folder of photos with Ray Data. The session is pickled, so the workers need no copy of its file.

python ray_batch.py mobilenet_v2_uint8.tflite photos

It starts a cluster on this machine, unless RAY_ADDRESS names one that is running.
"""

import os
import sys
from pathlib import Path
from typing import Any

import numpy as np
import ray
from numpy.typing import NDArray

import dunnock

Batch = dict[str, NDArray[Any]]


class Classifier:
    """Each of Ray's actors has one, and so loads the model once."""

    def __init__(self, session: dunnock.Session) -> None:
        self.session = session

    def __call__(self, batch: Batch) -> Batch:
        name = self.session.outputs[0].name
        best = [self.session.run(image[None])[name].argmax() for image in batch["image"]]
        return {"path": batch["path"], "best": np.array(best)}


model, folder = sys.argv[1:]
session = dunnock.Session(model, threads=1)  # Ray shares out the cores.
_, height, width, _ = session.inputs[0].default_shape or ()

ray.init(os.environ.get("RAY_ADDRESS", "local"), include_dashboard=False)
photos = ray.data.read_images(folder, size=(height, width), mode="RGB", include_paths=True)
results = photos.map_batches(
    Classifier, fn_constructor_args=[session], batch_size=16, compute=ray.data.ActorPoolStrategy()
)
for row in results.iter_rows():
    print(Path(row["path"]).name, row["best"])
