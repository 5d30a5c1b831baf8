"""Encoders, decoders and decoding."""
