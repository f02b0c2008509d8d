# ResNet18 on CIFAR-10 with LARS. Meant for a GPU.
arch: ResNet18
dataset: cifar10
optimizer: lars
epochs: 200
batch_size: 1024
eval_batch_size: 1000
max_samples_per_gpu: 512
# LARS depends on lr * eta, here 0.005: a starting point, not a tuned value.
lr: 5.0
eta: 0.001
warmup: 0.05
momentum: 0.9
weight_decay: 5.0e-4
