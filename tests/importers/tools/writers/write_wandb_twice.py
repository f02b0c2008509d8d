"""Log two runs to the real W&B, each also to a CSV file and to events."""

import random
from pathlib import Path

import wandb
from tensorboardX import SummaryWriter

for seed in range(2):
    numbers = random.Random(seed)
    run = wandb.init(config={"seed": seed}, name=f"seed{seed}")
    writer = SummaryWriter(f"out/{seed}/tb")
    lines = ["epoch,val_loss,minutes"]
    for epoch in range(1, 5):
        for batch in range(3):
            run.log({"loss": (loss := numbers.random())})
            writer.add_scalar("loss", loss, epoch * 3 + batch)
        run.log({"val/loss": (loss := numbers.random())})
        lines.append(f"{epoch},{loss:.4f},{epoch}")
    writer.close()
    Path(f"out/{seed}/history.csv").write_text("\n".join(lines) + "\n")
    run.finish()
