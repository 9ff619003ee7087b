"""Datasets: folders stored by content, in the format of docs/trees.md."""
