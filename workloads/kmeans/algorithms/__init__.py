"""The algorithms of the tuned k-means engines.

`lloyd`, `sampler`, `minibatch` and `minus_plus` are the values of the `algorithm` parameter. They build on
`seeding`, `assignment` and `sketch`, which call the numba code in `kernels` and `random_draws`.
"""
