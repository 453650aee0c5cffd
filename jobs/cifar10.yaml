# The field's usual CIFAR-10 table: ResNet-110 at three noise levels, on every 20th test image.
#
#   raycert train jobs/cifar10.yaml     # or unpack Cohen et al.'s models into jobs/checkpoints
#   raycert submit jobs/cifar10.yaml
output: runs/cifar10

dataset: {name: cifar10, root: data, every: 20}  # downloaded if it is not there

models:
  resnet110:
    build: cifar_resnet110
    weights: "checkpoints/cifar10/resnet110/noise_{std:.2f}/checkpoint.pth.tar"
    normalize: cifar10

noise:
  - {measure: gaussian, sigma: [0.25, 0.5, 1.0]}

sampling: {scheme: adaptive, n: 1e5}

certify:
  alpha: 0.001
  certificates: [tv, neyman_pearson]
  radii:
    l2: {from: 0, to: 1.5, step: 0.25}
    linf: [1/255, 2/255]

train: {epochs: 90, batch_size: 256, augment: true}
