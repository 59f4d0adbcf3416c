# CSCI 6900 (University of Georgia, 2015), SVD on Spark: questions 1-3 and the bonus questions.
# A node of the local cluster is one core, so its sizes correspond to the assignment's `local` and `local[*]`.
nodes: [1, 2, 3, 4]
runs: 10
cases:
  - &images
    name: denoise
    workload: svd-denoise
    data: empiar-10015
    first: 1000
    stand_in: {data: "synthetic-particles:count=1000,height=128,width=128"}
    engines: [spark-reference, spark-tuned]
    params: {ranks: [10, 50, 100]}
  - {<<: *images, name: span, workload: span, params: {top: 10}}
  - {<<: *images, name: buckets, workload: lsh, engines: spark-tuned, params: {}, grid: {threshold: [balanced, published]}}
  - {<<: *images, name: clusters, workload: spectral, engines: spark-tuned, params: {k: 4}}
