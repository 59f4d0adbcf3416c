# The scaling study: inputs large enough to benefit from more nodes.
nodes: [1, 2, 3, 4]
runs: 50
cases:
  - workload: kmeans
    data: synthetic-scene:rows=800,columns=500
    engines: [spark-reference, spark-tuned]
    # With tol 0 and the same max_iter, both engines do the same number of iterations.
    params: {k: 58, restarts: 10, max_iter: 20, tol: 0}
  - workload: svd-denoise
    data: synthetic-particles:count=1000
    engines: [spark-reference, spark-tuned]
    params: {ranks: [10, 50, 100]}
  - workload: span
    data: synthetic-particles:count=1000
    engines: [spark-reference, spark-tuned]
