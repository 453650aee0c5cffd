# One small CNN under three kinds of noise. Edit this file and submit it again: only the votes
# that are missing get sampled. Relative paths start here.
output: run

dataset: {path: fashion-mnist.npz, limit: 200}  # the file holds the first 500 test images

models:
  cnn:
    build: model.py:cnn
    weights: cnn.safetensors
    normalize: {mean: 0.29, std: 0.35}  # applied after the noise

noise:  # each disturbs a pixel by the same amount
  - {measure: gaussian, std: 0.5}
  - {measure: uniform_l2, std: 0.5}    # the ball
  - {measure: uniform_linf, std: 0.5}  # the cube

sampling: {scheme: adaptive, n: 10000}  # an image stops early once its radii are settled

certify:
  alpha: 0.001  # the chance that one image's certificate is false
  certificates: [tv, neyman_pearson]
  radii:
    l1: [0, 0.2, 0.4, 0.6]   # the cube does best
    l2: [0, 0.25, 0.5, 1.0]  # the cube fails, and only Neyman-Pearson on the Gaussian reaches 1

# How cnn.safetensors was made. Name another file as 'weights', and 'raycert train' downloads the
# training images and makes it.
train:
  dataset: {name: fashion_mnist, root: data, split: train}
  epochs: 8
