"""An earlier trial's parameters, given to its function again for a resume or a rerun."""
