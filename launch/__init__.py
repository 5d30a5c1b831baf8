"""Ways to start many runs, or one run in many processes. Not part of the installed package."""
