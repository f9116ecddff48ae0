# The training set of Lan, McClarren and Vishwanath, Biomed. Opt. Express 14(9), 4725 (2023).
# The paper states neither the refractive indices nor the width of the detectors.
probe:
  rings:
    sdd: [0.14, 0.16, 0.18, 0.20, 0.22, 0.24, 0.26, 0.28, 0.30, 0.32, 0.34]
    width: 0.02
    n_above: 1.452
layers:
  - {n: 1.33, mua: mua, mus: mus, g: g}
vary:
  mua: {range: [0, 10]}
  mus: {range: [100, 350]}
  g: {range: [0.8, 1]}
sampling: {method: latin-hypercube, cases: 5000}
photons: 4e5
seed: 0
