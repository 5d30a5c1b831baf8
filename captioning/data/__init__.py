"""Captioned photos: `sources` turns a name or a path into a prepared data set."""
