output: run
dataset: {path: data.npz}
models:
  net: {build: net.onnx, precision: int8}
noise: {measure: gaussian, sigma: 0.25}
sampling: {n0: 10, n: 200}
certify: {radii: {l2: [0, 0.25]}}
resources: {gpus_per_worker: 0}
