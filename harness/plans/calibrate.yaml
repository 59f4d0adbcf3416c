# The cluster's own overhead: the work is sleeping, with a serial fraction of exactly 0.2.
nodes: [1, 2, 3, 4]
runs: 8
rounds: 4
cases:
  - workload: calibrate
    params: {serial_s: 2, parallel_s: 8}
