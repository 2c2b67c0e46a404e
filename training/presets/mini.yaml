# How the bundled weights were made. They stop at stage 3.
precision: bf16
rate: 2.5e-3
stages:
  1: {steps: 500}
  2: {steps: 1000}
  3: {steps: 3500}
  end-to-end: {steps: 5000}
  reward: {steps: 320, rate: 0.04, size: 64, cfg: 1, rollout_steps: 14, semantic_weight: 0.02}
