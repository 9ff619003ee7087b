"""Writes noisy points of a line to points/train.json."""

import json
import random
from pathlib import Path

random.seed(0)
inputs = [random.uniform(-1, 1) for _ in range(200)]
Path("points").mkdir(exist_ok=True)
Path("points/train.json").write_text(json.dumps([[x, 3 * x + 1 + random.gauss(0, 0.1)] for x in inputs]))
