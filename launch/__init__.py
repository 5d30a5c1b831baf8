"""Ways to start many runs, or one run in many processes.

The wheel installs this package as `common.launch`, so its modules import each other relatively.
"""
