# A CIFAR-10 model that never saw noise, certified behind one step of a diffusion model (Carlini et
# al., ICLR 2023). The denoiser is nearly the whole cost, so adaptive sampling pays most here.
#
#   pip install 'raycert[diffusers]'
#   raycert submit jobs/diffusion.yaml
#
# The checkpoint is the ResNet-20 of Yerlan Idelbayev, akamaster/pytorch_resnet_cifar10.
output: runs/diffusion

dataset: {name: cifar10, root: data, every: 20}  # downloaded if it is not there

models:
  alone: &resnet20
    build: resnet.py:resnet
    args: {blocks: 3}
    weights: checkpoints/resnet20_clean.th
    normalize: imagenet
  denoised:
    <<: *resnet20
    denoiser: {build: "diffusers:google/ddpm-cifar10-32@267b167dc01f0e4e61923ea244e8b988f84deb80"}

noise:
  - {measure: gaussian, sigma: [0.25, 0.5]}

sampling: {scheme: adaptive, n: 1e4}

certify:
  alpha: 0.001
  certificates: neyman_pearson
  radii:
    l2: {from: 0, to: 1, step: 0.25}
