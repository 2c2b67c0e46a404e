# A starting point: it has never been run on pretrained weights.
model: stable-diffusion-v1-5/stable-diffusion-v1-5
precision: fp16
gradient_checkpointing: true
accumulate: 4
rate: 2.0e-4
stages:
  1: {steps: 5000}
  2: {steps: 5000}
  3: {steps: 10000}
  end-to-end: {steps: 20000}
  reward: {steps: 400, rate: 0.02, at_once: 2}
