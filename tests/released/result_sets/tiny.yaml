nodes: [1, 2]
runs: 4
rounds: 2
cases:
  - workload: kmeans
    data: synthetic-mixture:count=400,dimensions=2,clusters=3
    engines: [spark-tuned]
    params: {k: 3, restarts: 1, max_iter: 5}
