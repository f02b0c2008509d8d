import copy
import runpy
from unittest import mock

import pytest
import torch
import torchvision

from skelly import SkellyError
from skelly.models import add_model, build_model, tracing


def test_resnet18_is_the_usual_cifar_network():
    model = build_model("resnet18", num_classes=10)
    assert sum(p.numel() for p in model.parameters()) == 11_173_962
    shapes = []
    model.layer4.register_forward_hook(lambda *call: shapes.append(call[-1].shape))
    model(torch.zeros(2, 3, 32, 32))
    assert shapes == [(2, 512, 4, 4)]


def test_channels_and_classes_are_as_asked():
    model = build_model("ResNet50", num_classes=7, in_channels=1)
    assert model(torch.zeros(2, 1, 8, 8)).shape == (2, 7)


def test_an_added_model_is_found_in_any_case():
    add_model("Probe", lambda num_classes, in_channels: torch.nn.Linear(in_channels, num_classes))
    assert build_model("PROBE", num_classes=5).weight.shape == (5, 3)


def test_a_wrong_name_lists_the_nearest():
    with pytest.raises(SkellyError, match=r"architecture 'resnt18'\. Did you mean 'ResNet18'"):
        build_model("resnt18", num_classes=10)


@pytest.mark.parametrize("size", [(8, 8), (3, 7), (8, 12)])
def test_tiny_images_get_the_outputs_and_gradients_of_plain_convolutions(size):
    torch.manual_seed(0)
    model = build_model("ResNet18", num_classes=10).double().eval()
    plain = copy.deepcopy(model)
    for layer in plain.modules():
        if isinstance(layer, torch.nn.Conv2d):
            layer.__class__ = torch.nn.Conv2d
    inputs = torch.randn(2, 3, *size, dtype=torch.float64)

    def results(network):
        output = network(inputs)
        return output, torch.autograd.grad(output.square().sum(), list(network.parameters()))

    torch.testing.assert_close(results(model), results(plain))


@pytest.mark.parametrize("name", ["VGG11", "ConvNet", "Conv4", "MLP", "SqueezeNet1_1"])
def test_any_image_size_runs_in_channels_last(name):
    model = build_model(name, num_classes=7).to(memory_format=torch.channels_last)
    for side in (8, 28, 32, 45):
        inputs = torch.zeros(2, 3, side, side).contiguous(memory_format=torch.channels_last)
        assert model(inputs).shape == (2, 7)


@pytest.mark.parametrize("source", ["own_nets", "own_nets.py"])
def test_a_function_is_imported_by_name(tmp_path, monkeypatch, source):
    monkeypatch.chdir(tmp_path)
    code = "import torch\ndef net(num_classes): return torch.nn.Linear(1, num_classes)"
    (tmp_path / "own_nets.py").write_text(code)
    assert build_model(f"{source}:net", num_classes=4).out_features == 4
    with pytest.raises(SkellyError, match="Did you mean 'net'"):
        build_model(f"{source}:nett")


@pytest.mark.parametrize("depth", [11, 13, 16, 19])
def test_vgg_has_the_layers_of_torchvisions(depth):
    def layout(layers):
        return [(type(layer), getattr(layer, "out_channels", None)) for layer in layers]

    with torch.device("meta"):
        model = build_model(f"VGG{depth}", num_classes=7)
        reference = torchvision.models.get_model(f"vgg{depth}_bn", init_weights=False)
        assert model(torch.zeros(2, 3, 32, 32)).shape == (2, 7)
    assert layout(model[:-3]) == layout(reference.features)


RECORDERS = {
    "fx": lambda model, _: torch.fx.symbolic_trace(model),
    "script": lambda model, _: torch.jit.script(model),
    "trace": lambda model, inputs: torch.jit.trace(model, inputs, check_trace=False),
}
needs_torchscript = pytest.mark.skipif(
    torch.__version__ >= "2.5", reason="TorchScript is deprecated; `make test-lowest` runs this"
)


@pytest.mark.parametrize(
    "record", ["fx", *(pytest.param(name, marks=needs_torchscript) for name in ("script", "trace"))]
)
@pytest.mark.parametrize(("name", "short_cut"), [("ResNet18", 8), ("Conv4", 32)])
def test_a_graph_recorded_at_a_short_cut_fits_other_sizes(name, short_cut, record):
    model = build_model(name).eval()
    graph = RECORDERS[record](model, torch.randn(2, 3, short_cut, short_cut))
    for side in (8, 40):
        inputs = torch.randn(1, 3, side, side)
        torch.testing.assert_close(graph(inputs), model(inputs))


@needs_torchscript
def test_a_scripted_torchvision_model_still_enlarges_small_images():
    model, inputs = build_model("SqueezeNet1_1").eval(), torch.randn(1, 3, 8, 8)
    torch.testing.assert_close(torch.jit.script(model)(inputs), model(inputs))


def test_an_exported_graph_gives_the_models_outputs():
    model, inputs = build_model("Conv4").eval(), torch.randn(2, 3, 32, 32)
    graph = torch.export.export(model, (inputs,)).module()
    torch.testing.assert_close(graph(inputs), model(inputs))


@pytest.mark.parametrize("gone", ["torch.jit.is_scripting", "torch.jit.is_tracing", "torch.jit"])
def test_the_short_cuts_outlive_the_rest_of_torchscript(monkeypatch, gone):
    monkeypatch.delattr(gone, raising=False)
    # torch's own check asks TorchScript for as long as both exist.
    monkeypatch.setattr(torch.compiler, "is_compiling", lambda: False)
    assert runpy.run_path(tracing.__file__)["is_eager"](torch.zeros(1))


@pytest.mark.parametrize(("side", "short_cuts"), [(8, 4), (32, 0)])
def test_an_eager_call_on_tiny_images_takes_the_short_cut(side, short_cuts):
    with mock.patch("torch.mm", wraps=torch.mm) as product:
        build_model("ResNet18")(torch.zeros(2, 3, side, side))
    assert product.call_count == short_cuts
