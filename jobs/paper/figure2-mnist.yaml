# The left of Figure 2: the l2 ball on MNIST. It uses only the 10,000 test images, of which the
# first 8,000 train the models and the rest are held out.
output: runs/figure2-mnist

dataset: {name: mnist, root: data/mnist, start: 8000, every: 4}

models:
  lenet:
    build: lenet
    weights: "checkpoints/mnist/{measure}-{scale:.4g}.safetensors"
    normalize: mnist

noise:
  - {measure: uniform_l2, r: [1, 7, 14, 28]}  # a pixel's deviation is r / 28

sampling: {scheme: fixed, n: 2000}  # whole curves and Algorithm 1 need fixed votes

certify:
  certificates: [tv, kl]  # KL is infinite on bounded support, and certifies nothing
  radii:
    l2: [0, 0.025, 0.25, 0.5, 1.0]

train:
  dataset: {name: mnist, root: data/mnist, stop: 8000}
  epochs: 10
