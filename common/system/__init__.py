"""The process and its machine: devices, threads, the cache folder and the log."""
