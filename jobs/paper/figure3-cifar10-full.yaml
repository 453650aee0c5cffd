# Figure 3 at full size, for GPUs: 15 ResNet-110s to train, and 7.5e8 forward passes.
output: runs/figure3-cifar10-full

dataset: {name: cifar10, root: data, every: 20}

models:
  resnet110:
    build: cifar_resnet110
    weights: "checkpoints/cifar10/{measure}-{scale:.4g}.safetensors"
    normalize: cifar10

noise:
  - {measure: gaussian, sigma: &levels [0.25, 0.5, 1.0]}
  # r = sigma, as in the paper
  - {measure: uniform_l2, r: *levels}
  - {measure: uniform_linf, r: *levels}
  # the Gaussian's deviation in each coordinate
  - {measure: uniform_l2, std: *levels}
  - {measure: uniform_linf, std: *levels}

sampling: {scheme: fixed, n: 1e5}  # whole curves and Algorithm 1 need fixed votes

certify:
  radii:
    l2: [0, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0]

train: {epochs: 90, batch_size: 256, augment: true}
