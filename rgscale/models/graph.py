"""One trained network, run by LiteRT, or by Keras on a GPU where that pays."""

import glob
import os
import threading
from collections.abc import Callable
from functools import cache, cached_property
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter

GPU_BATCH = 32
_GREETING, _GREETED = threading.Lock(), threading.Event()


class Graph:
    def __init__(
        self, content: bytes, fold: str = "", for_gpu: Callable[[], Any] | None = None
    ) -> None:
        self.content = content
        self.fold = fold  # The fold that it never trained on, if it is one of several.
        self._for_gpu = for_gpu  # Builds the same network in Keras.
        self._threads, self._gpu_turn = threading.local(), threading.Lock()

    def run(self, images: np.ndarray) -> np.ndarray:
        if self._for_gpu and len(images) and has_gpu():
            with self._gpu_turn:
                return self._on_gpu(images)
        return self._on_cpu(images)

    def logits(self, images: np.ndarray) -> np.ndarray:
        return np.log(self.run(images) + 1e-9)

    def _on_cpu(self, images: np.ndarray) -> np.ndarray:
        """Each image is run alone, so its answer cannot depend on its batch."""
        if not hasattr(self._threads, "interpreter"):
            with _GREETING:
                if not _GREETED.is_set():
                    _silence_greeting(self.content)
            interpreter = self._threads.interpreter = _interpreter(self.content)
            self._threads.ends = interpreter.get_input_details(), interpreter.get_output_details()
        interpreter, ((entry,), (result,)) = self._threads.interpreter, self._threads.ends
        answers = np.empty((len(images), *result["shape"][1:]), np.float32)
        for index in range(len(images)):
            interpreter.set_tensor(entry["index"], images[index : index + 1])
            interpreter.invoke()
            answers[index] = interpreter.get_tensor(result["index"])[0]
        return answers

    def _on_gpu(self, images: np.ndarray) -> np.ndarray:
        """Batches are filled to one size, so that one graph is traced."""
        order = np.resize(np.arange(len(images)), (-(-len(images) // GPU_BATCH), GPU_BATCH))
        answers = [self._keras.predict_on_batch(images[batch]) for batch in order]
        return np.concatenate(answers)[: len(images)]

    @cached_property
    def _keras(self) -> Any:
        assert self._for_gpu
        return self._for_gpu()


@cache
def has_gpu() -> bool:
    """TensorFlow takes seconds to import, so it is asked only where there is a card to ask of."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not glob.glob("/dev/nvidia[0-9]*"):
        return False
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # Workers may share a card.
    import tensorflow as tf

    tf.config.experimental.enable_tensor_float_32_execution(False)
    return bool(tf.config.list_physical_devices("GPU"))


def _interpreter(content: bytes) -> Interpreter:
    interpreter = Interpreter(model_content=content, num_threads=1)
    interpreter.allocate_tensors()
    return interpreter


def _silence_greeting(content: bytes) -> None:
    """LiteRT's C++ announces itself on standard error, once a process, and has no switch."""
    _GREETED.set()
    with open(os.devnull, "wb") as sink, open(os.dup(2), "wb") as original:
        os.dup2(sink.fileno(), 2)
        try:
            _interpreter(content)
        finally:
            os.dup2(original.fileno(), 2)
