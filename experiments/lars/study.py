"""LARS against SGD as the batch grows: tune each rate on validation, then test on fresh seeds.

Run it again after any failure, and only the missing trials run. Other flags go to `skelly sweep`.
"""

import subprocess
import sys

import skelly

TUNING, FINAL = "runs/lars-tuning", "runs/lars"
SETTING = ["--arch", "ConvNet", "--dataset", "digits", "--epochs", "10"]
BATCH_SIZES = "32,128,512"
RATES = {"lars": "1,3,10,30,100", "sgd": "0.01,0.03,0.1,0.3,1"}


def sweep(project, *flags):
    command = [sys.executable, "-m", "skelly", "sweep", "--project", project, *SETTING]
    if status := subprocess.run([*command, *map(str, flags), *sys.argv[1:]]).returncode:
        sys.exit(status)


def main():
    for optimizer, rates in RATES.items():
        grid = ["--grid", f"batch_size={BATCH_SIZES}", "--grid", f"lr={rates}"]
        sweep(TUNING, "--optimizer", optimizer, "--seed", 0, *grid)

    # Accuracy on 288 images ties too often to choose by.
    tuning = skelly.Project(TUNING).trials("status == 'completed'").sort_values("val_loss.last")
    for best in tuning.drop_duplicates(["optimizer", "batch_size"]).itertuples():
        setting = ["--optimizer", best.optimizer, "--batch_size", best.batch_size, "--lr", best.lr]
        sweep(FINAL, *setting, "--seeds", 3)

    trials = skelly.Project(FINAL).trials("status == 'completed'")
    scores = trials.groupby(["batch_size", "optimizer", "lr"])["test_acc.last"]
    print(scores.agg(["mean", "std", "count"]).round(4))


if __name__ == "__main__":
    main()
