"""Score the best checkpoint of a trial of train.py, with no training."""

import argparse
import sys

import torch
from loading import build_loader, list_images
from torch.nn.functional import cross_entropy

import skelly
from skelly.models import build_model
from skelly.training import Accuracy, pass_epoch


def evaluate(project, trial, dataroot, split):
    proj = skelly.Project(project)
    best = proj.best("val_acc", where=f"trial_id == '{proj.trial(trial).id}'")
    if "num_threads" not in best.params:
        raise skelly.SkellyError(f"{best.trial_id} is not a trial of train.py. Name another.")
    if best.checkpoint is None:
        raise skelly.SkellyError(f"The best checkpoint of {best.trial_id} is gone. Name another.")
    saved = torch.load(best.checkpoint, map_location="cpu", weights_only=True)

    # The trial's own settings, so that the images are prepared as they were for it.
    args = argparse.Namespace(**{**best.params, "cuda": torch.cuda.is_available()})
    images = list_images(dataroot or args.dataroot, split, saved["classes"])
    model = build_model(args.arch, num_classes=len(images.classes))
    model.load_state_dict(saved["model"])
    loss, scores = pass_epoch(
        model.to("cuda" if args.cuda else "cpu").eval(),
        cross_entropy,
        build_loader(images, args, training=False),
        batch_metrics={"acc": Accuracy()},
        amp=args.amp != "off" and args.amp,
        progress=False,
    )
    print(f"Epoch {best.row['epoch']} of {best.trial_id}")
    print(f"Recorded: loss {best.row['val_loss']:.6f}, acc {best.value:.6f} on val")
    print(f"Now:      loss {loss:.6f}, acc {scores['acc']:.6f} on {split}, {len(images)} images")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("trial", nargs="?", default="best", help="an id, a name, last or best (the default)")
    add("--project", default="runs/dali")
    add("--dataroot", help="default: the trial's")
    add("--split", default="val", help="the folder under --dataroot to score")
    try:
        evaluate(**vars(parser.parse_args()))
    except skelly.SkellyError as error:
        sys.exit(str(error))
