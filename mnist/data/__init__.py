"""Labelled pictures: IDX files, the MNIST download and the offline demo."""
