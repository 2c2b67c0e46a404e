# How the bundled weights were made. They stop at stage 3.
precision: bf16
rate: 2.5e-3
stages:
  1: {steps: 500}
  2: {steps: 1000}
  3: {steps: 3500}
  end-to-end: {steps: 5000}
  reward: {steps: 180, rate: 0.03, size: 64, cfg: 1, trained_steps: 1, semantic_weight: 0.02}
