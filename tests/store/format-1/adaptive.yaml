output: adaptive
dataset: {path: data.npz}
models:
  linear: {build: "model.py:build", weights: weights.safetensors, normalize: {mean: 0.5, std: 2}}
noise:
  - {measure: gaussian, sigma: 0.25}
  - {measure: uniform_l2, std: 0.25}
  - {measure: uniform_linf, r: 0.5}
  - {measure: uniform_l1, r: 1}
  - {measure: laplace, b: 0.25}
sampling: {scheme: adaptive, n0: 20, n: 1100, seed: 3}
certify: {radii: {l1: [0, 0.1, 0.25], l2: [0, 0.1, 0.25]}}
resources: {gpus_per_worker: 0}
