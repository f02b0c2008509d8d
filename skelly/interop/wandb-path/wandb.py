"""What `import wandb` finds under `skelly wandb`. It gives its name to the stand-in.

Any Python that the command starts may read this file, with skelly or without.
"""

import sys

try:
    from skelly.interop.wandb import submodules
except ModuleNotFoundError as error:
    message = (
        f"This command runs under `skelly wandb`, but its Python, {sys.executable}, cannot import "
        f"skelly's stand-in for W&B ({error}). Install skelly there, from a clone: "
        f"{sys.executable} -m pip install ./lite"
    )
    # Many callers catch the error, and would train on with no word of what they lose.
    sys.stderr.write(f"skelly: error: {message}\n")
    raise ImportError(message) from None

submodules.answer_to_wandb()
