# Bejarano et al. (2011): standard against sampler k-means on 119 million points in 1-4 dimensions, 20 trials.
# Its mixtures are not published. Four clusters 5 sigma apart reproduce its accuracies in 1 and 2 dimensions.
runs: 20
cases:
  - &trials
    name: 1d
    workload: kmeans
    data: synthetic-mixture:count=119000000,apart=5,dimensions=1
    stand_in: {data: "synthetic-mixture:count=2000000,apart=5,dimensions=1"}
    engines: tuned
    params: {k: 4, init: random, restarts: 1, tol: 0, confidence: 0.95, width: 0.01}
    grid: {algorithm: [lloyd, sampler]}
  - <<: *trials
    name: 2d
    data: synthetic-mixture:count=119000000,apart=5,dimensions=2
    stand_in: {data: "synthetic-mixture:count=2000000,apart=5,dimensions=2"}
  - <<: *trials
    name: 3d
    data: synthetic-mixture:count=119000000,apart=5,dimensions=3
    stand_in: {data: "synthetic-mixture:count=2000000,apart=5,dimensions=3"}
  - <<: *trials
    name: 4d
    data: synthetic-mixture:count=119000000,apart=5,dimensions=4
    stand_in: {data: "synthetic-mixture:count=2000000,apart=5,dimensions=4"}
overviews:
  - &by-dimension
    name: accuracy
    title: Share of the points classified correctly
    cases: [1d, 2d, 3d, 4d]
    across: features
    axis: Dimensions (count)
    show: {Best: max of hungarian_oa, Average: hungarian_oa, Standard error: sem of hungarian_oa}
    decimals: 6
    published:
      source: Bejarano et al. (2011)
      notes:
        - The paper does not give its mixtures. Ours add only noise in the third and fourth dimensions.
      figures:
        lloyd:
          Best: [0.990679, 0.987610, 0.998563, 0.999719]
          Average: [0.990679, 0.987610, 0.761653, 0.699848]
          Standard error: [0, 0, 0.057822, 0.069862]
        sampler:
          Best: [0.990679, 0.987610, 0.998562, 0.999719]
          Average: [0.990675, 0.987611, 0.774223, 0.699910]
          Standard error: [0.000001, 0, 0.054655, 0.069855]
  - <<: *by-dimension
    name: time
    title: Time and sample
    show: {Fit time of all trials (s): sum of fit, Points sampled (share): sampled_share}
    decimals: 4
    published:
      source: Bejarano et al. (2011)
      notes:
        - The paper's sampler took about 0.5% of the points.
        - It was about twice as fast in one and two dimensions, and ten times in three and four.
