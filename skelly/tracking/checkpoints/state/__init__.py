"""A script's state: taking it from models and optimizers, copying it, and putting it back."""
