# skelly sweep train.py --config sweep.yaml
# Each key is a flag of train.py. Add --seeds 3 to see whether the winner is only noise.
epochs: 20
batch_size: 16
lr: {grid_search: [0.03, 0.1, 0.3]}
