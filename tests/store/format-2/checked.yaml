output: checked
dataset:
  path: table.csv
  x: [age, income, member]
  y: defaulted
  units: {age: 10, income: 20000}
  fixed: member
models:
  risk: {build: "seeded.py:build", args: {seed: "{seed}"}, seeds: [0]}
noise: {measure: gaussian, sigma: 0.5}
sampling: {scheme: adaptive, n: 1100, seed: 3}
certify: {radii: {l2: [0, 0.25, 0.5]}}
resources: {gpus_per_worker: 0}
