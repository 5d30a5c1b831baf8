"""A trained model at work: in Python, as a command and in the app."""
