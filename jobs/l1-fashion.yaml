# The l1 methods on Fashion-MNIST, at equal std and each with its own model: docs/exact-and-l1.md.
#
#   raycert train jobs/l1-fashion.yaml
#   raycert submit jobs/l1-fashion.yaml
#   raycert report jobs/runs/l1-fashion --plot l1-fashion.png
#
# For an attacker who may leave [0, 1], set within_bounds to false and submit again.
output: runs/l1-fashion

dataset: {name: fashion_mnist, root: data/fashion-mnist, every: 40}

models:
  cnn:
    build: raycert.demo.files.model:cnn
    weights: "checkpoints/l1-fashion/{measure}-{std}.safetensors"
    normalize: {mean: 0.29, std: 0.35}

noise:
  - {measure: uniform_linf, std: &stds [1.5, 3.5]}
  - {measure: split, std: *stds}

sampling: {scheme: adaptive, n: 100000}  # split noise counts all of its votes instead

certify:
  certificates: neyman_pearson
  within_bounds: true
  radii:
    l1: [0, 1, 2, 3, 4, 5]

train: {epochs: 5}
