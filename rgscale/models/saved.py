"""A saved model: a folder that classifies without TensorFlow, and that holds no code."""

import hashlib
import json
import os
import threading
import zipfile
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from rgscale.core.errors import RgscaleError
from rgscale.core.files import atomically, check_format, save_json
from rgscale.core.view import View
from rgscale.models.architecture import Architecture

FORMAT = 1
SHIPPED = Path(__file__).parent / "shipped"
DESCRIPTION, GRAPH, WEIGHTS, CARD = "model.json", "graph.tflite", "weights.npz", "card.md"
_LOADING = threading.Lock()


@dataclass(frozen=True)
class Model:
    folder: Path
    architecture: Architecture
    feature_scale: list[list[float]]
    graph: bytes
    fingerprint: str
    _threads: threading.local

    def probabilities(self, images: np.ndarray) -> np.ndarray:
        """Each image is run alone, so its answer cannot depend on its batch."""
        if not hasattr(self._threads, "interpreter"):
            self._threads.interpreter = Interpreter(model_content=self.graph, num_threads=1)
            self._threads.interpreter.allocate_tensors()
        interpreter = self._threads.interpreter
        entry = interpreter.get_input_details()[0]["index"]
        result = interpreter.get_output_details()[0]
        answers = np.empty((len(images), result["shape"][1]), np.float32)
        for index in range(len(images)):
            interpreter.set_tensor(entry, images[index : index + 1])
            interpreter.invoke()
            answers[index] = interpreter.get_tensor(result["index"])[0]
        return answers


def save_model(
    folder: Path,
    architecture: Architecture,
    weights: list[np.ndarray],
    graph: bytes,
    feature_scale: np.ndarray,
    card: str,
) -> None:
    description = {
        "format": FORMAT,
        "architecture": asdict(architecture),
        "feature_scale": feature_scale.tolist(),
        "graph_sha256": hashlib.sha256(graph).hexdigest(),
    }
    with atomically(folder) as staged:
        save_json(staged / DESCRIPTION, description)
        (staged / GRAPH).write_bytes(graph)
        np.savez(staged / WEIGHTS, *weights)
        (staged / CARD).write_text(card, "utf-8")


def load_model(folder: Path | None = None) -> Model:
    """The model in a folder or in a run's `model` folder; by default the shipped one."""
    folder = folder or SHIPPED
    if (folder / "model" / DESCRIPTION).exists():
        folder /= "model"
    try:
        with _LOADING:
            return _load(folder.absolute(), (folder / DESCRIPTION).stat().st_mtime_ns)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise RgscaleError(
            f"{folder}: this is not a whole rgscale model. Give the folder that `rgscale tune` "
            f"wrote, which holds {DESCRIPTION} and {GRAPH}."
        ) from error


@lru_cache(maxsize=4)
def _load(folder: Path, _modified: int) -> Model:
    text = (folder / DESCRIPTION).read_bytes()
    description = json.loads(text)
    check_format(folder, "model", description["format"], FORMAT)
    fields = description["architecture"]
    fields |= {"view": View(**fields["view"]), "classes": tuple(fields["classes"])}
    graph = (folder / GRAPH).read_bytes()
    if hashlib.sha256(graph).hexdigest() != description["graph_sha256"]:
        raise ValueError("the graph is damaged")
    _silence_greeting(graph)
    fingerprint = hashlib.sha256(text).hexdigest()[:16]
    scale = description["feature_scale"]
    return Model(folder, Architecture(**fields), scale, graph, fingerprint, threading.local())


def _silence_greeting(graph: bytes) -> None:
    """LiteRT's C++ announces itself on standard error, once a process, and has no switch."""
    with open(os.devnull, "wb") as sink, open(os.dup(2), "wb") as original:
        os.dup2(sink.fileno(), 2)
        try:
            Interpreter(model_content=graph, num_threads=1).allocate_tensors()
        finally:
            os.dup2(original.fileno(), 2)


def load_weights(path: Path) -> list[np.ndarray]:
    try:
        with np.load(path) as arrays:
            return list(arrays.values())
    except (OSError, ValueError, zipfile.BadZipFile) as error:
        raise RgscaleError(f"{path}: these weights cannot be read. Copy them again.") from error
