"""SVHN format 1: reading it, storing it and splitting it."""
