"""Exact linear solvers: pure functions of arrays that work under `jit` and `vmap`."""
