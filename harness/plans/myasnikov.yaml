# Myasnikov, Evaluation of Nonlinear Dimensionality Reduction Techniques..., Figures 2-4.
# It gives neither its sampling of Salinas nor the dimension of Figure 4, so those are our choice.
runs: 5
cases:
  - &salinas
    name: salinas-nn
    workload: reduce
    data: salinas
    labelled_only: true
    every: 5
    engines: tuned
    params: &nn {classifier: 1-nn, landmarks: 0.2}
    grid:
      method: &methods [nlm, isomap, lle, eigenmaps]
      metric: &metrics [euclidean, sam]
      dimensions: &dimensions [3, 5, 7, 10, 15, 20, 25, 30]
    stand_in:
      <<: &pines {data: indian-pines, labelled_only: true, every: 4}
      grid: {method: *methods, metric: *metrics, dimensions: &few [3, 10, 30]}
  - {<<: *salinas, name: salinas-svm, params: &svm {classifier: svm, landmarks: 0.2}}
  - &salinas-pca
    <<: *salinas
    name: salinas-pca-nn
    grid: {dimensions: *dimensions}
    stand_in: {<<: *pines, grid: {dimensions: *few}}
  - {<<: *salinas-pca, name: salinas-pca-svm, params: *svm}
  # Of these methods only PCA runs on Spark, here at every size.
  - {<<: *salinas, name: salinas-pca-spark, engines: [spark-reference, spark-tuned], grid: null, stand_in: *pines}
  - &ksc
    <<: *salinas
    name: ksc-nn
    data: ksc
    every:
    stand_in:
      <<: &scene {data: "synthetic-scene:rows=64,columns=64", labelled_only: true}
      grid: {method: *methods, metric: *metrics, dimensions: &ends [3, 30]}
  - {<<: *ksc, name: ksc-svm, params: *svm}
  - &ksc-pca
    <<: *ksc
    name: ksc-pca-nn
    grid: {dimensions: *dimensions}
    stand_in: {<<: *scene, grid: {dimensions: *ends}}
  - {<<: *ksc-pca, name: ksc-pca-svm, params: *svm}
  # The nonlinear mapping has no `neighbors` parameter, so it is the constant baseline for the other methods.
  - <<: *ksc
    name: ksc-graph
    grid: {method: *methods, metric: *metrics, neighbors: [10, 20, 30, 40, 50, 60, 70, 80, 90, 100]}
    stand_in: {<<: *scene, grid: {method: *methods, metric: *metrics, neighbors: [10, 100]}}
overviews:
  - &accuracy
    name: salinas-nn
    title: 1-NN
    cases: [salinas-nn, salinas-pca-nn]
    across: dimensions
    axis: Dimensions (count)
    show: {Overall accuracy (share): accuracy}
    decimals: 3
  - {<<: *accuracy, name: ksc-nn, cases: [ksc-nn, ksc-pca-nn]}
  - {<<: *accuracy, name: salinas-svm, title: SVM, cases: [salinas-svm, salinas-pca-svm]}
  - {<<: *accuracy, name: ksc-svm, title: SVM, cases: [ksc-svm, ksc-pca-svm]}
  - &neighbours {<<: *accuracy, name: neighbours, cases: ksc-graph, across: neighbors, axis: Neighbours (count)}
  - {<<: *neighbours, name: time, title: Embedding, show: {Fit time (s): fit}}
