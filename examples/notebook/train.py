"""Stands in for a training script: minimizes (weight - 3) ** 2 at the learning rate given."""

import json
import sys
from pathlib import Path


def train(learning_rate: float) -> float:
    weight = 0.0
    for _ in range(20):
        weight -= learning_rate * 2 * (weight - 3)
    return (weight - 3) ** 2


if __name__ == "__main__":
    loss = train(float(sys.argv[1]))
    print(f"loss {loss:.4f}")
    Path("out").mkdir(exist_ok=True)
    Path("out/metrics.json").write_text(json.dumps({"loss": loss}))
