"""A saved model: a folder that classifies without TensorFlow, and that holds no code."""

import hashlib
import json
import zipfile
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from rgscale.core.errors import RgscaleError
from rgscale.core.files import atomically, check_format, load_table, save_json, save_tables
from rgscale.core.rows import Rows
from rgscale.core.view import View
from rgscale.metrics.calibration import softened
from rgscale.models.architecture import Architecture
from rgscale.models.graph import Graph
from rgscale.morphology.render import render
from rgscale.novelty.detector import Detector

FORMAT = 1
SHIPPED = Path(__file__).parent / "shipped"
DESCRIPTION, WEIGHTS, NOVELTY, CARD = "model.json", "weights.npz", "novelty.npz", "card.md"


@dataclass(frozen=True)
class Confidence:
    """What was measured on galaxies that the networks did not train on."""

    temperature: float
    prior: list[float]  # The class shares under which the probabilities hold.
    least_sigmas: float  # A resolved source below either of these two gets no class in a field.
    least_beams: float
    beams: list[float]  # The range of beams covered, in arcsec.
    frequencies: list[float]  # In Hz; empty if the training images gave none.


@dataclass(frozen=True)
class Model:
    architecture: Architecture
    graphs: tuple[Graph, ...]
    feature_scale: list[list[float]]
    confidence: Confidence
    detector: Detector
    folder: Path = Path()
    fingerprint: str = ""

    def probabilities(self, images: np.ndarray) -> np.ndarray:
        logits = sum(graph.logits(images) for graph in self.graphs) / np.float32(len(self.graphs))
        return softened(np.asarray(logits), self.confidence.temperature)

    def assess(self, stamps: Rows) -> Rows:
        images = render(stamps, self.architecture.view)
        return {
            "probabilities": self.probabilities(images),
            "novelty": self.detector.novelty(images),
        }


def save_model(folder: Path, model: Model, weights: list[np.ndarray], card: str) -> None:
    """`weights` are one network's at full precision, for fine-tuning."""
    description = {
        "format": FORMAT,
        "architecture": asdict(model.architecture),
        "feature_scale": model.feature_scale,
        "confidence": asdict(model.confidence),
        "graphs": [{"fold": graph.fold, "sha256": _hash(graph.content)} for graph in model.graphs],
    }
    with atomically(folder) as staged:
        save_json(staged / DESCRIPTION, description)
        for index, graph in enumerate(model.graphs):
            _graph_path(staged, index).write_bytes(graph.content)
        save_tables(staged / NOVELTY, detector=asdict(model.detector))
        np.savez(staged / WEIGHTS, *weights)
        (staged / CARD).write_text(card, "utf-8")


def load_model(folder: Path | None = None) -> Model:
    """The model in a folder or in a run's `model` folder; by default the shipped one."""
    folder = folder or SHIPPED
    if (folder / "model" / DESCRIPTION).exists():
        folder /= "model"
    try:
        return _load(folder.absolute(), (folder / DESCRIPTION).stat().st_mtime_ns)
    except (OSError, ValueError, KeyError, TypeError, zipfile.BadZipFile) as error:
        raise RgscaleError(
            f"{folder}: this is not a whole rgscale model. Give the folder that `rgscale tune` "
            f"wrote, which holds {DESCRIPTION}."
        ) from error


def load_weights(path: Path) -> list[np.ndarray]:
    try:
        with np.load(path) as arrays:
            return list(arrays.values())
    except (OSError, ValueError, zipfile.BadZipFile) as error:
        raise RgscaleError(f"{path}: these weights cannot be read. Copy them again.") from error


@lru_cache(maxsize=4)
def _load(folder: Path, _modified: int) -> Model:
    text = (folder / DESCRIPTION).read_bytes()
    description = json.loads(text)
    check_format(folder, "model", description["format"], FORMAT)
    fields = description["architecture"]
    fields |= {"view": View(**fields["view"]), "classes": tuple(fields["classes"])}
    graphs = []
    for index, about in enumerate(description["graphs"]):
        graphs.append(Graph(_graph_path(folder, index).read_bytes(), about["fold"]))
        if _hash(graphs[-1].content) != about["sha256"]:
            raise ValueError("a graph is damaged")
    return Model(
        Architecture(**fields),
        tuple(graphs),
        description["feature_scale"],
        Confidence(**description["confidence"]),
        Detector(**load_table(folder / NOVELTY, "detector")),
        folder,
        _hash(text)[:16],
    )


def _graph_path(folder: Path, index: int) -> Path:
    return folder / f"graph-{index}.tflite"


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
