"""Batches, losses and the job for the training loop."""
