nodes: [1, 2, 3, 4]
cores: [1]
runs: 50
rounds: 5
scaling: strong
seed: 0
timeout: 14400
patience: 300
note: From CPU-throttled guests on one machine, with 0.45 of a core for each 
  worker. These are not a cloud's times.
cases:
- name: kmeans
  workload: kmeans
  data: synthetic-scene:rows=400,columns=500,seed=0
  kind: scene
  engines: [spark-tuned]
  params: {k: 58, init: k-means||, init_steps: 2, restarts: 10, max_iter: 5, tol: 
      0.0, algorithm: lloyd, confidence: 0.95, width: 0.01, batch_size: 1024}
  warmups: 1
- name: svd-denoise
  workload: svd-denoise
  data: 
    synthetic-particles:count=160,height=420,width=420,orientations=4,noise=30,seed=0
  kind: images
  engines: [spark-tuned]
  params:
    ranks: [10, 50, 100]
  warmups: 1
- name: span
  workload: span
  data: 
    synthetic-particles:count=1000,height=420,width=420,orientations=4,noise=30,seed=0
  kind: images
  engines: [spark-tuned]
  params: {top: 10}
  warmups: 10
