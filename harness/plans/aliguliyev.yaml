# Aliguliyev and Tahirzada: k-means, parallel k-means and k-means++ on Poker Hand, Tables 1 and 2.
# Its parallel k-means splits the rows across the four cores of one machine.
# The paper describes mini-batch and I-k-means-+ without results; this plan runs them too.
runs: 20
cases:
  - &hands
    name: kmeans
    workload: kmeans
    data: poker-hand
    stand_in: {data: "synthetic-mixture:count=25010,dimensions=10,clusters=10", grid: {k: [3, 11]}}
    engines: reference
    params: {init: random, restarts: 1}
    grid: {k: [3, 5, 7, 9, 11]}
  - {<<: *hands, name: parallel, cores: 4}
  - {<<: *hands, name: plus-plus, params: {init: k-means++, restarts: 1}}
  - {<<: *hands, name: minibatch, engines: tuned, params: {algorithm: minibatch, init: k-means++, restarts: 1}}
  - {<<: *hands, name: minus-plus, engines: tuned, params: {algorithm: minus-plus, init: k-means++, restarts: 1}}
overviews:
  - &by-k
    name: raw-ids
    title: Raw-id scores, which are at chance level
    cases: {parallel: parallel, k-means++: plus-plus, k-means: kmeans, mini-batch: minibatch, I-k-means-+: minus-plus}
    across: k
    axis: Clusters (count)
    show: {Precision: raw_precision, Recall: raw_recall, Accuracy: raw_accuracy, F1: raw_f1}
    decimals: 4
    published:
      source: Aliguliyev and Tahirzada, Table 1
      notes: ["Cluster j is taken for class j. Clusters are numbered arbitrarily, so random labels score the same."]
      at: [3, 5, 7, 9, 11]
      figures:
        parallel:
          Precision: [0.0974, 0.1000, 0.1011, 0.0989, 0.0927]
          Recall: [0.0983, 0.1048, 0.0946, 0.0954, 0.0765]
          Accuracy: [0.3303, 0.2016, 0.1416, 0.1107, 0.0935]
          F1: [0.0864, 0.0687, 0.0554, 0.0467, 0.0382]
        k-means++:
          Precision: [0.0971, 0.0994, 0.1004, 0.1008, 0.0891]
          Recall: [0.0991, 0.1024, 0.0981, 0.0967, 0.0737]
          Accuracy: [0.3256, 0.1980, 0.1435, 0.1128, 0.0889]
          F1: [0.0856, 0.0678, 0.0559, 0.0485, 0.0373]
        k-means:
          Precision: [0.1012, 0.1032, 0.1011, 0.1094, 0.0919]
          Recall: [0.1052, 0.1038, 0.1018, 0.0979, 0.1296]
          Accuracy: [0.3228, 0.2072, 0.1473, 0.1196, 0.0901]
          F1: [0.0870, 0.0710, 0.0561, 0.0508, 0.0374]
  - <<: *by-k
    name: matched
    title: Scores with clusters matched to classes
    show: {Hungarian accuracy: hungarian_oa, Majority accuracy: majority_oa, ARI: ari, SSE: sse}
    published:
  - <<: *by-k
    name: time
    title: Execution time
    show: {Fit time (s): fit}
    published:
      source: Aliguliyev and Tahirzada, Table 2
      notes: [The paper names neither its code nor which of the two Poker Hand files it used.]
      at: [3, 5, 7, 9, 11]
      figures:
        parallel: {Fit time (s): [22.36, 40.409, 43.8295, 46.8376, 47.6508]}
        k-means++: {Fit time (s): [11.09, 21.5901, 22.0569, 38.1536, 42.7741]}
