import contextlib
import io
import re

import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy

import skelly
from skelly.training import Accuracy, History, pass_epoch


def run_epoch(history, **extra):
    model, batches = nn.Linear(4, 3), [(torch.randn(5, 4), torch.randint(3, (5,)))] * 2
    options = {"batch_metrics": {"acc": Accuracy()}, "history": history}
    pass_epoch(model, cross_entropy, batches, torch.optim.SGD(model.parameters()), **options)
    loss, _ = pass_epoch(model.eval(), cross_entropy, batches, **options)
    return loss, history.end_epoch(**extra)


def test_a_log_gets_one_line_an_epoch(capsys):
    history = History(2)
    losses = [run_epoch(history, lr=1e-5)[0] for _ in range(2)]
    assert history["val_loss"] == losses
    assert history["epoch"] == [1, 2]
    values = "train_loss: N - train_acc: N - val_loss: N - val_acc: N - lr: Ne-05"
    written = re.sub(r"\d+\.\d+", "N", capsys.readouterr().out)
    assert written == f"Epoch 1/2 Ns - {values}\nEpoch 2/2 Ns - {values}\n"


def test_in_a_terminal_the_summary_takes_the_place_of_the_bars(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    with contextlib.redirect_stdout(terminal):
        run_epoch(History(1))
    *drawn, blank, summary = terminal.getvalue().split("\r")
    assert drawn[0].startswith("Epoch 1/1 train 1/2 [========>.......] ETA")
    assert blank == " " * len(drawn[-1])
    assert summary.startswith("Epoch 1/1 ")
    assert terminal.getvalue().count("\n") == 1


def test_a_restored_history_counts_on_and_plots(tmp_path):
    first, second = History(), History(show=(lines := []).append)
    run_epoch(first)
    torch.save(first.state_dict(), "history.pt")
    second.load_state_dict(torch.load("history.pt", weights_only=True))
    assert run_epoch(second)[1]["epoch"] == 2
    assert lines[0].startswith("Epoch 2 ")
    figure = second.plot()
    assert [axes.get_title() for axes in figure.axes] == ["loss", "acc"]
    assert list(figure.axes[1].lines[1].get_ydata()) == second["val_acc"]


def test_mistakes_are_named():
    history = History()
    with pytest.raises(skelly.SkellyError, match="empty"):
        history.plot()
    run_epoch(history)
    with pytest.raises(skelly.SkellyError, match="Did you mean 'val_acc'"):
        history["val_accuracy"]
    history.end_epoch = lambda: None
    run_epoch(history)
    with pytest.raises(skelly.SkellyError, match=r"end_epoch\(\)"):
        run_epoch(history)
