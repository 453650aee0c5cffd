# Figure 3 on Fashion-MNIST (d = 784): three measures at three levels, each with its own model.
output: runs/figure3-fashion

dataset: {name: fashion_mnist, root: data/fashion-mnist, every: 20}

models:
  cnn:
    build: raycert.demo.files.model:cnn
    weights: "checkpoints/fashion/{measure}-{scale:.4g}.safetensors"
    normalize: {mean: 0.29, std: 0.35}

noise:
  - {measure: gaussian, sigma: &levels [0.25, 0.5, 1.0]}
  # r = sigma, as in the paper
  - {measure: uniform_l2, r: *levels}
  - {measure: uniform_linf, r: *levels}
  # the Gaussian's deviation in each coordinate
  - {measure: uniform_l2, std: *levels}
  - {measure: uniform_linf, std: *levels}

sampling: {scheme: fixed, n: 4000}  # whole curves and Algorithm 1 need fixed votes

certify:
  radii:
    l2: [0, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0]

train: {epochs: 5}
