"""Untidy uses of W&B, for the real one and for the stand-in. It ends with a crash or a kill."""

import argparse
import math
import os
import signal
import sys
import time
import wave
from pathlib import Path

import numpy as np
import PIL.Image
import psutil
import wandb


def picture(red):
    return PIL.Image.new("RGB", (4, 3), (red, 20, 30))


def numbers():
    config = argparse.Namespace(lr=0.1, sizes=[8, 16], opt={"name": "sgd", "decay": None})
    labels = {"group": "g", "job_type": "train", "tags": ["a"], "notes": "a note"}
    run = wandb.init(project="p", name="draft", config=config, **labels)
    print("training")
    wandb.log({"loss": 2.0, "n": {"a": 1, "b": {"c": np.float32(0.25)}}, "none": None})
    wandb.log({"text": 'NaN, "é"\n', "flag": True, "list": [1, 2.5], "iteration": 7}, commit=False)
    wandb.log({"loss": 9.0}, commit=False)
    wandb.log({"loss": math.nan, "up": math.inf, "down": -math.inf})
    wandb.log({"big": 2**62 + 1, "huge": 2**70, "tiny": 5e-324, "count": np.int64(3)})
    wandb.log(data={"loss": 0.5}, step=10)
    wandb.log(data={"acc": 0.5}, step=10)
    wandb.log({"acc": 0.75}, step=12, commit=True)
    wandb.log({"late": 1}, step=4)
    wandb.log({"loss": 0.25})
    wandb.config.update({"lr": 0.2}, allow_val_change=True)
    wandb.config.seed = 3
    run.name = "numbers"
    run.tags += ("b",)
    run.summary["test"] = {"f1": 0.7}
    run.summary["loss"] = 0.125
    run.summary["gone"] = 1
    del run.summary["gone"]
    wandb.finish()


def axes():
    with wandb.init(project="p", name="axes") as run:
        run.define_metric("*", step_metric="batch")
        run.define_metric("val/*", step_metric="epoch", summary="max")
        run.log({"warm_up": 1.5})
        run.log({"val/acc": 0.125})
        for epoch in (1, 2):
            for batch in (1, 2):
                run.log({"loss": 1 / (batch + epoch), "batch": 10 * epoch + batch})
            run.log({"val/acc": epoch / 4, "epoch": epoch})
        run.log({"val/f1": 0.5})


def media():
    wandb.init(project="p", name="media")
    with wave.open("a.wav", "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(range(200)))
    picture(1).save("a.gif", save_all=True, append_images=[picture(200)])
    wandb.log({"one": wandb.Image(np.asarray(picture(1)), caption="cat"), "loss": 1.5})
    wandb.log({"many": [wandb.Image(picture(2), caption="dog"), wandb.Image(picture(3))]})
    wandb.log(
        {"sound": wandb.Audio("a.wav", caption="hum"), "film": wandb.Video("a.gif", format="gif")}
    )
    wandb.log({"spread": wandb.Histogram([1, 2, 2, 5], num_bins=2), "array": np.arange(64)})
    wandb.log({"page": wandb.Html("<b>x</b>")})
    for step in (5, 6):
        rows = [["a", math.nan, wandb.Image(picture(step), caption="in")], ["b", 2.5, None]]
        wandb.log({"table": wandb.Table(columns=["id", "x", "image"], data=rows)}, step=step)
    line = wandb.Table(columns=["x", "y"], data=[[1, 2], [3, 4]])
    wandb.log({"line": wandb.plot.line(line, "x", "y")}, step=7)
    wandb.finish()


def resumed(name, log):
    for sitting, steps in enumerate([range(5), range(3, 6)]):
        # W&B names a folder by the second, so each sitting has a place of its own.
        Path(f"sitting{sitting}").mkdir(exist_ok=True)
        options = {"id": name, "name": name, "resume": "allow", "dir": f"sitting{sitting}"}
        wandb.init(project="p", config={"lr": 0.1}, **options)
        if name == "by-axis":
            wandb.define_metric("*", step_metric="at")
        for step in steps:
            log({"loss": 10 * sitting + step + 0.5}, step)
            if (sitting, step) == (0, 4):
                log({"val_acc": 0.9}, step)
        wandb.finish(exit_code=1 - sitting)


def crash():
    wandb.init(project="p", name="crash")
    wandb.log({"loss": 1.5}, step=3)
    raise ValueError("boom")


def kill():
    wandb.init(project="p", name="kill")
    for step in range(1500):
        wandb.log({"loss": step + 0.5})
    # The real one writes behind the script's back, and a block at a time.
    while any(path.stat().st_size < 2**16 for path in Path("wandb/latest-run").glob("*.wandb")):
        time.sleep(0.02)
    helpers = psutil.Process().children(recursive=True)
    for helper in helpers:
        helper.suspend()
    for helper in helpers:
        helper.kill()
    os.kill(os.getpid(), signal.SIGKILL)


if sys.argv[1] == "kill":
    kill()
numbers()
axes()
media()
resumed("by-step", lambda values, step: wandb.log(values, step=step))
resumed("by-axis", lambda values, step: wandb.log({**values, "at": step}))
resumed("by-count", lambda values, step: wandb.log(values))
crash()
