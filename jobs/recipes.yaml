# Three training recipes by three seeds on Fashion-MNIST: docs/train-and-attack.md.
#
#   raycert train jobs/recipes.yaml
#   raycert submit jobs/recipes.yaml
#   raycert report jobs/runs/recipes --table paper --format latex --plot recipes.pdf
output: runs/recipes

dataset: {name: fashion_mnist, root: data/fashion-mnist, every: 20}

models:
  Noise: &cnn
    build: raycert.demo.files.model:cnn
    weights: "checkpoints/recipes/noise-{seed}.safetensors"
    normalize: {mean: 0.29, std: 0.35}
    seeds: [0, 1, 2]
  Consistency:
    <<: *cnn
    weights: "checkpoints/recipes/consistency-{seed}.safetensors"
    train: {recipe: consistency, args: {lam: 5}}
  SmoothAdv:
    <<: *cnn
    weights: "checkpoints/recipes/smoothadv-{seed}.safetensors"
    train: {recipe: smoothadv, args: {epsilon: 1}}

noise: {measure: gaussian, sigma: 0.5}

sampling: {scheme: fixed, n: 2000}  # adaptive sampling would only bound the average radius

certify:
  certificates: neyman_pearson
  radii:
    l2: [0, 0.25, 0.5, 0.75, 1, 1.25]

train: {epochs: 3}
