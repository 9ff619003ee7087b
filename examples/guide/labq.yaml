# Defaults for every `labq run` and `labq submit` in this folder.
inputs: { data: "data:points" }
outputs: ["out/**"]
