"""Trains one of the three networks that find faces: scan first, then check and landmarks.

python -m training.detector scan

An interrupted run goes on from its checkpoint.
"""

import argparse
import time
from typing import NamedTuple

import numpy as np
import safetensors.numpy
import torch
from torch.nn import functional

from eigenlens._weights import WEIGHTS, weights_file
from eigenlens.faces._detector import FACE_PIXELS, as_input
from training._atlas import Atlas
from training._examples import Examples, anywhere, faces, join, normal, surely_faceless
from training._negatives import Pool, corrected, false_alarms
from training._network import Network
from training._sets import ROOT

CHECKPOINTS = ROOT / "build/checkpoints"


class Design(NamedTuple):
    size: int  # of a view, in pixels
    n_outputs: int  # the score; a shift, a growth and a turn; then any landmarks
    n_faces: int  # in a batch
    n_others: int
    n_rounds: int  # new negatives are mined before each
    n_steps: int  # in a round


DESIGNS = {
    "scan": Design(23, 5, 192, 320, 8, 1500),
    "check": Design(45, 5, 96, 160, 10, 2000),
    "landmarks": Design(65, 87, 88, 40, 8, 2000),
}
_FIRST = [(5, 2, 16), (3, 1, 32), (3, 2, 48), (3, 1, 64)]
LAYERS = {
    "scan": [(3, 2, 16), (3, 2, 32), (3, 1, 32), (3, 1, 32)],
    "check": [*_FIRST, (3, 2, 96), (3, 1, 128)],
    "landmarks": [*_FIRST, (4, 2, 96), (3, 1, 128), (3, 1, 256)],
}


def near_faces(name, atlas, rng, count):
    """Places as far off as the stage before leaves them."""
    if name == "scan":
        x, y, growth = rng.uniform(-1, 1, (3, count)) * [[0.13], [0.13], [0.21]]
        shifts, changes = x + 1j * y, growth + normal(rng, count, 0, 0.3)
    else:
        rough = rng.random(count) < (0.55 if name == "check" else 0.12)
        shifts = normal(rng, count, 0.03, 0.03) * np.where(rough, 2.7, 1)
        changes = normal(rng, count, 0.045, 0.085) * np.where(rough, 3.3, 1)
    return faces(atlas, rng, count).moved(shifts, changes)


def losses(outputs, targets, meshed):
    """Of the score, of the place, and of the landmarks."""
    n_faces = len(targets)
    is_face = (torch.arange(len(outputs)) < n_faces).float()
    score = functional.binary_cross_entropy_with_logits(outputs[:, 0], is_face)
    pairs = outputs[:n_faces, 1:].reshape(n_faces, -1, 2)
    wanted = torch.view_as_real(torch.from_numpy(np.nan_to_num(targets).astype(np.complex64)))
    distances = ((pairs - wanted[:, : pairs.shape[1]]).square().sum(2) + 1e-5).sqrt()
    meshed = torch.from_numpy(meshed).float()  # without a mesh, the place is only roughly known
    place = (distances[:, :2].mean(1) * (0.3 + 0.7 * meshed)).mean()
    return torch.stack([score, place, (distances[:, 2:].sum(1) * meshed).mean() / 41])


def mine(name, network, examples, pool):
    rng = examples.rng
    if name == "scan":
        if pool is None:
            return Pool(anywhere(examples.atlas, rng, 0), np.zeros(0))
        places, outputs = false_alarms(network, examples, 100_000, -2.5)
        return Pool(places, outputs[:, 0])
    scanner = torch.load(CHECKPOINTS / "scan.pt", weights_only=False)["network"]
    views = Examples(examples.atlas, rng, DESIGNS["scan"].size, FACE_PIXELS["scan"])
    places, outputs = false_alarms(scanner, views, 150_000 if name == "check" else 60_000, -1.5)
    places = corrected(places, outputs, turn=False)
    if pool is None:
        return Pool(places, outputs[:, 0])
    return pool.renewed(network, examples, places, 100_000)


def train_round(name, state, examples):
    design, rng, atlas = DESIGNS[name], examples.rng, examples.atlas
    network, optimisers = state["network"], state["optimisers"]
    pool = state["pool"] = mine(name, network, examples, state["pool"])
    weights = torch.tensor([1.0, 1.5, 30])
    n_hard = int(design.n_others * (0.6 if name == "scan" else 0.9)) * (len(pool.scores) > 0)
    totals, drawn = torch.zeros(3), np.zeros((20, 0), int)
    for step in range(design.n_steps):
        done = (state["round"] + step / design.n_steps) / design.n_rounds
        for optimiser in optimisers:
            rate = optimiser.defaults["lr"] * min(done / 0.01 + 0.01, 1, (1 - done) / 0.8)
            optimiser.param_groups[0]["lr"] = rate
            optimiser.zero_grad()
        if n_hard and step % 20 == 0:
            drawn = pool.draw(rng, 20 * n_hard).reshape(20, -1)
        hard, found = drawn[step % 20], near_faces(name, atlas, rng, design.n_faces)
        jitter = normal(rng, n_hard, 0.025, 0.025), normal(rng, n_hard, 0.04, 0.07)
        easy = anywhere(atlas, rng, 4 * design.n_others)
        easy = easy.take(np.flatnonzero(surely_faceless(atlas, easy))[: design.n_others - n_hard])
        views, targets = examples.varied(found, join(pool.places.take(hard).moved(*jitter), easy))
        outputs = network(as_input(views, name != "scan"))[:, 0, 0]
        parts = losses(outputs, targets, atlas.meshed[found.pictures])
        (parts @ weights).backward()
        for optimiser in optimisers:
            optimiser.step()
        latest = outputs[design.n_faces :, 0].detach().numpy()[:n_hard]
        pool.scores[hard] = np.logaddexp(pool.scores[hard], latest) - np.log(2)
        totals += parts.detach()
    return (totals / design.n_steps).numpy()


def train(name):
    design, checkpoint = DESIGNS[name], CHECKPOINTS / f"{name}.pt"
    if checkpoint.exists():
        state = torch.load(checkpoint, weights_only=False)
    else:
        torch.manual_seed(0)
        network = Network(LAYERS[name], design.n_outputs)
        state = {"network": network, "optimisers": network.optimisers(), "pool": None, "round": 0}
    atlas = Atlas()
    for folder in (CHECKPOINTS, WEIGHTS):
        folder.mkdir(parents=True, exist_ok=True)
    while state["round"] < design.n_rounds:
        start, rng = time.process_time(), np.random.default_rng([design.size, state["round"]])
        parts = train_round(name, state, Examples(atlas, rng, design.size, FACE_PIXELS[name]))
        state["round"] += 1
        torch.save(state, checkpoint.with_suffix(".partial"))
        checkpoint.with_suffix(".partial").replace(checkpoint)
        seconds, n_hard = time.process_time() - start, (state["pool"].scores > -3).sum()
        print(
            f"{name} {state['round']}: losses {parts}, {n_hard} hard, {seconds:.0f} s", flush=True
        )
    safetensors.numpy.save_file(state["network"].arrays(), weights_file(f"{name}-1"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", choices=DESIGNS)
    torch.set_num_threads(1)  # small layers share badly; two networks can train side by side
    train(parser.parse_args().network)
