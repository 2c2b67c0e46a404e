# How the bundled weights were made.
precision: bf16
rate: 2.5e-3
stages:
  1: {steps: 500}
  2: {steps: 1000}
  3: {steps: 3500}
  end-to-end: {steps: 5000}
  reward: {steps: 200, rate: 0.03, size: 64, cfg: 1}  # the bundled weights have had none
