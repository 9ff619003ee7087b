"""Fits a line to noisy points by gradient descent, and writes the result to out/metrics.json."""

import argparse
import json
import random
from pathlib import Path
from statistics import fmean

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--lr", type=float, default=0.1)
parser.add_argument("--seed", type=int, default=0)
arguments = parser.parse_args()

random.seed(arguments.seed)
inputs = [random.uniform(-1, 1) for _ in range(200)]
targets = [3 * x + 1 + random.gauss(0, 0.1) for x in inputs]

slope = intercept = 0.0
for step in range(1, 101):
    errors = [slope * x + intercept - y for x, y in zip(inputs, targets)]
    slope -= arguments.lr * 2 * fmean(error * x for error, x in zip(errors, inputs))
    intercept -= arguments.lr * 2 * fmean(errors)
    loss = fmean(error**2 for error in errors)
    if step % 25 == 0:
        print(f"step {step}: loss {loss:.4f}")

Path("out").mkdir(exist_ok=True)
Path("out/metrics.json").write_text(json.dumps({**vars(arguments), "loss": loss}))
