# The field's usual ImageNet table: ResNet-50 at three noise levels, on every 100th validation image.
# Put the images in jobs/data/imagenet/val, one folder for each class, and unpack Cohen et al.'s
# models (github.com/locuslab/smoothing) into jobs/checkpoints.
#
#   raycert plan jobs/imagenet.yaml
#   raycert submit jobs/imagenet.yaml
output: runs/imagenet

dataset: {path: data/imagenet/val, resize: 256, crop: 224, every: 100}

models:
  resnet50:
    build: torchvision:resnet50
    weights: "checkpoints/imagenet/resnet50/noise_{std:.2f}/checkpoint.pth.tar"
    normalize: imagenet
    precision: float16  # the certificates are about the model in this precision

noise:
  - {measure: gaussian, sigma: [0.25, 0.5, 1.0]}

sampling: {scheme: adaptive, n: 1e5}

certify:
  alpha: 0.001
  certificates: [neyman_pearson]
  radii:
    l2: {from: 0, to: 3, step: 0.5}
