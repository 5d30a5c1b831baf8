"""Running a model on labelled pictures, and scoring its answers."""
