"""From pictures to readings, for each kind of model. Evaluation and `predict` both go through these."""
