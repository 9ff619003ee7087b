"""Fits a line to the points in data/, reports its loss, and goes on from its checkpoint if it has one."""

import argparse
import json
import os
import time
from pathlib import Path
from statistics import fmean

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--lr", type=float, default=0.1)
parser.add_argument("--epochs", type=int, default=24)
arguments = parser.parse_args()

points = json.loads(Path("data/train.json").read_text())
checkpoint = Path(os.environ["LABQ_CHECKPOINT_DIR"], "model.json")
model = json.loads(checkpoint.read_text()) if checkpoint.exists() else {"epoch": 0, "slope": 0.0, "intercept": 0.0}
print(f"starting after epoch {model['epoch']}")

while model["epoch"] < arguments.epochs:
    time.sleep(0.5)  # A real epoch would take a while.
    errors = [(model["slope"] * x + model["intercept"] - y, x) for x, y in points]
    model["slope"] -= arguments.lr * 2 * fmean(error * x for error, x in errors)
    model["intercept"] -= arguments.lr * 2 * fmean(error for error, _ in errors)
    model["epoch"] += 1
    loss = fmean(error**2 for error, _ in errors)
    print(f"epoch {model['epoch']}: loss {loss:.4f}")
    with open(os.environ["LABQ_METRICS"], "a") as metrics:
        metrics.write(json.dumps({"step": model["epoch"], "loss": loss}) + "\n")
    # Renamed into place, so that a stop cannot leave half a file.
    checkpoint.with_suffix(".partial").write_text(json.dumps(model))
    checkpoint.with_suffix(".partial").replace(checkpoint)

Path("out").mkdir(exist_ok=True)
Path("out/model.json").write_text(json.dumps(model))
