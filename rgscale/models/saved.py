"""A saved model: a folder that runs on a CPU without TensorFlow, and that holds no code."""

import hashlib
import json
import zipfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from rgscale.core.errors import RgscaleError
from rgscale.core.files import atomically, check_format, load_table, save_json, save_tables
from rgscale.core.rows import Rows
from rgscale.core.view import View
from rgscale.finding.learned import Learned
from rgscale.metrics.calibration import softened
from rgscale.models.architecture import Architecture, Design, FinderDesign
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


@dataclass(frozen=True)
class FinderModel:
    architecture: FinderDesign
    graphs: tuple[Graph, ...]
    least_score: float = 0.0  # Of a detection that counts, as chosen on validation.
    folder: Path = Path()
    fingerprint: str = ""

    @property
    def learned(self) -> Learned:
        design, (graph,) = self.architecture, self.graphs
        about = design.task, design.classes, design.crop, design.scaling
        return Learned(
            graph.run, *about, self.least_score, design.least_peak, design.mask_side, design.views
        )


def save_model(
    folder: Path, model: Model | FinderModel, weights: Sequence[list[np.ndarray]], card: str
) -> None:
    """`weights` are each network's. The first's start fine-tuning, and a GPU needs them all."""
    description: dict[str, Any] = {
        "format": FORMAT,
        "task": model.architecture.task,
        "architecture": asdict(model.architecture),
        "graphs": [{"fold": graph.fold, "sha256": _hash(graph.content)} for graph in model.graphs],
    }
    with atomically(folder) as staged:
        if isinstance(model, Model):
            description["feature_scale"] = model.feature_scale
            description["confidence"] = asdict(model.confidence)
            save_tables(staged / NOVELTY, detector=asdict(model.detector))
        else:
            description["least_score"] = model.least_score
        save_json(staged / DESCRIPTION, description)
        for index, graph in enumerate(model.graphs):
            _graph_path(staged, index).write_bytes(graph.content)
            if not index or model.architecture.gains_from_gpu:
                np.savez(_weights_path(staged, index), *weights[index])
        (staged / CARD).write_text(card, "utf-8")


def locate_model(name: Any) -> Path:
    """A folder, a run's model, or a shipped one by name: `shipped`, or None, classifies."""
    folder, shipped = (
        Path(name or ""),
        SHIPPED / str(name or "shipped").replace("shipped", "classifier"),
    )
    if name is None or (len(folder.parts) == 1 and not folder.exists() and shipped.is_dir()):
        return shipped
    return (folder / "model" if (folder / "model" / DESCRIPTION).exists() else folder).absolute()


def load_any(name: Any = None) -> Model | FinderModel:
    folder = locate_model(name)
    try:
        return _load(folder, (folder / DESCRIPTION).stat().st_mtime_ns)
    except (OSError, ValueError, KeyError, TypeError, zipfile.BadZipFile) as error:
        raise RgscaleError(
            f"{folder}: this is not a whole rgscale model. Give the folder that `rgscale tune` "
            f"wrote, which holds {DESCRIPTION}."
        ) from error


def load_model(name: Any = None) -> Model:
    if isinstance(model := load_any(name), Model):
        return model
    raise RgscaleError(f"{name}: this is a {model.architecture.task}. Give it as --finder.")


def load_finder(name: Any) -> FinderModel:
    if isinstance(model := load_any(name), FinderModel):
        return model
    raise RgscaleError(f"{name}: this is a classifier. Give it as --model.")


def load_weights(path: Path) -> list[np.ndarray]:
    try:
        with np.load(path) as arrays:
            return list(arrays.values())
    except (OSError, ValueError, zipfile.BadZipFile) as error:
        raise RgscaleError(f"{path}: these weights cannot be read. Copy them again.") from error


@lru_cache(maxsize=4)
def _load(folder: Path, _modified: int) -> Model | FinderModel:
    text = (folder / DESCRIPTION).read_bytes()
    description, fingerprint = json.loads(text), _hash(text)[:16]
    check_format(folder, "model", description["format"], FORMAT)
    fields = description["architecture"] | {
        "classes": tuple(description["architecture"]["classes"])
    }
    design: Design = (
        Architecture(**fields | {"view": View(**fields["view"])})
        if description["task"] == Architecture.task
        else FinderDesign(**fields)
    )
    graphs = []
    for index, about in enumerate(description["graphs"]):
        in_keras = partial(_in_keras, design, _weights_path(folder, index))
        content = _graph_path(folder, index).read_bytes()
        graphs.append(Graph(content, about["fold"], in_keras if design.gains_from_gpu else None))
        if _hash(content) != about["sha256"]:
            raise ValueError("a graph is damaged")
    if isinstance(design, FinderDesign):
        return FinderModel(design, tuple(graphs), description["least_score"], folder, fingerprint)
    return Model(
        design,
        tuple(graphs),
        description["feature_scale"],
        Confidence(**description["confidence"]),
        Detector(**load_table(folder / NOVELTY, "detector")),
        folder,
        fingerprint,
    )


def _in_keras(design: Design, weights: Path) -> Any:
    from rgscale.models.building import build_any, for_inference

    network = build_any(design)
    network.set_weights(load_weights(weights))
    return for_inference(design, network)


def _graph_path(folder: Path, index: int) -> Path:
    return folder / f"graph-{index}.tflite"


def _weights_path(folder: Path, index: int) -> Path:
    return folder / (f"weights-{index}.npz" if index else WEIGHTS)


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
