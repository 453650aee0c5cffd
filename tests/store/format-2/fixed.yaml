output: fixed
dataset: {path: data.npz}
models:
  linear: {build: "model.py:build", weights: weights.safetensors, normalize: {mean: 0.5, std: 2}}
noise:
  - {measure: gaussian, sigma: 0.25, levels: 255}
  - {measure: laplace, b: 0.25, levels: 255}
  - {measure: uniform_linf, r: 1, levels: 255}
  - {measure: split, std: 0.5}
sampling: {scheme: fixed, n0: 20, n: 1100, seed: 3}
certify: {radii: {l1: [0, 0.1, 0.25], l2: [0, 0.1]}, within_bounds: true}
resources: {gpus_per_worker: 0}
