# Figure 2 at full size, for GPUs: the l2 ball, and every certificate on the same Gaussian votes.
# Its checkpoints are four of those in figure3-cifar10-full.yaml.
output: runs/figure2-cifar10-full

dataset: {name: cifar10, root: data, every: 20}

models:
  resnet110:
    build: cifar_resnet110
    weights: "checkpoints/cifar10/{measure}-{scale:.4g}.safetensors"
    normalize: cifar10

noise:
  - {measure: uniform_l2, std: [0.25, 0.5, 1.0]}
  - {measure: gaussian, sigma: 0.25}

sampling: {scheme: fixed, n: 1e5}  # whole curves and Algorithm 1 need fixed votes

certify:
  certificates: [tv, kl, renyi, hockey_stick, neyman_pearson]
  radii:
    l2: {from: 0, to: 1.25, step: 0.25}

train: {epochs: 90, batch_size: 256, augment: true}
