# Figure 3 on CIFAR-10 (d = 3072), and the votes for the right of Figure 2. One ResNet-20, trained
# under Gaussian noise of 0.25, serves all five cells. docs/paper.md describes the two files.
output: runs/figure3-resnet20

dataset: {path: data/cifar10_test_first1000.npz, every: 2}

models:
  resnet20:
    build: cifar_resnet20
    weights: checkpoints/resnet20_noise_0.25.pth.tar
    normalize: cifar10

noise:
  - {measure: gaussian, sigma: 0.25}
  # r = sigma, as in the paper
  - {measure: uniform_l2, r: 0.25}
  - {measure: uniform_linf, r: 0.25}
  # the Gaussian's deviation in each coordinate
  - {measure: uniform_l2, std: 0.25}
  - {measure: uniform_linf, std: 0.25}

sampling: {scheme: fixed, n: 1000}  # whole curves and Algorithm 1 need fixed votes

certify:
  radii:
    l2: [0, 0.005, 0.01, 0.1, 0.25, 0.5, 0.75]
