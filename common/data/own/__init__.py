"""People's own labelled pictures: a table, a folder per class, or a TFDS data set."""
