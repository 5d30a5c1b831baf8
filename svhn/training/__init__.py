"""Batches and losses, for each kind of model."""
