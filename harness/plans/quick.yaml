# A short demonstration: three workloads on both Spark engines.
nodes: [1, 2]
runs: 2
cases:
  - workload: kmeans
    data: indian-pines
    engines: [spark-reference, spark-tuned]
    params: {k: 16, init: random, restarts: 1, max_iter: 5, tol: 0}
  - workload: svd-denoise
    data: synthetic-particles:count=16
    engines: [spark-reference, spark-tuned]
    params: {ranks: [10, 50]}
  - workload: span
    data: synthetic-particles:count=16
    engines: [spark-reference, spark-tuned]
