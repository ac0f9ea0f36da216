"""Put the project's fitted weights into the plain script's models, so that accuracies can be compared exactly."""

import torch
from torch import nn

import denoise_core as core
from benchmarks.plain.denoisers import Rbm
from benchmarks.plain.models import Net


@torch.no_grad()
def plain_net(name: str, backbone: core.Backbone) -> Net:
    weights = [layer.weight_KIO for layer in backbone.layers]
    vectors = anchors = None
    if backbone.tied_to_nodes:
        anchors = backbone.anchor_N
        vectors = backbone.anchors_AD.new_zeros(len(anchors), backbone.anchors_AD.shape[1])
        vectors[anchors] = backbone.anchors_AD
    widths = [weights[0].shape[1], *(weight.shape[2] for weight in weights)]
    net = Net(name, widths, backbone.config.dropout, vectors, anchors).to(weights[0].device)
    for ours, theirs in zip(backbone.layers, net.layers, strict=True):
        named = dict(theirs.named_parameters())
        matrices = [named[key] for key in named if key.endswith("weight")]
        # PyG lists SAGE's weight for the neighbours before that for the node itself.
        for matrix, weight_IO in zip(matrices[:: -1 if name == "sage" else 1], ours.weight_KIO, strict=True):
            matrix.copy_(weight_IO.T)
        next(named[key] for key in named if key.endswith("bias")).copy_(ours.bias_O)
    for ours, norm in zip(backbone.activations, net.norms, strict=True):
        norm.weight, norm.bias = nn.Parameter(ours.scale_O), nn.Parameter(ours.shift_O)
        norm.running_mean, norm.running_var = ours.mean_O, ours.variance_O
    return net.requires_grad_(False).eval()


def plain_rbm(denoiser: core.Denoiser, seed: int) -> Rbm:
    machine = denoiser.machine
    rbm = Rbm(machine.weight_VH.T[:2], {"steps": 0, "readout": denoiser.config.readout}, seed)
    rbm.binary, rbm.centre, rbm.scale = not machine.gaussian, denoiser.centre_Z, denoiser.scale_Z
    rbm.weight, rbm.visible_bias, rbm.hidden_bias = (
        machine.weight_VH,
        machine.visible_bias_V,
        machine.hidden_bias_H,
    )
    rbm.log_sigma = machine.log_sigma_V if machine.gaussian else torch.zeros_like(rbm.centre)
    return rbm
