# The 82 x 66 look-up table of Lan, McClarren and Vishwanath, Biomed. Opt. Express 14(9), 4725
# (2023). The paper does not state the spacing; these axes are densest where R changes fastest.
probe:
  rings:
    sdd: [0.14, 0.16, 0.18, 0.20, 0.22, 0.24, 0.26, 0.28, 0.30, 0.32, 0.34]
    width: 0.02
    n_above: 1.452
layers:
  - {n: 1.33, mua: mua, musp: musp, g: 0.9}
vary:
  mua: {range: [0, 200], axis: sqrt, points: 82}
  musp: {range: [0.1, 150], axis: log, points: 66}
sampling: {method: grid}
photons: 2e6
seed: 0
