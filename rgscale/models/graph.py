"""One exported network, run by LiteRT."""

import os
import threading

import numpy as np
from ai_edge_litert.interpreter import Interpreter

_GREETING, _GREETED = threading.Lock(), threading.Event()


class Graph:
    def __init__(self, content: bytes, fold: str = "") -> None:
        self.content = content
        self.fold = fold  # The fold that it never trained on, if it is one of several.
        self._threads = threading.local()

    def run(self, images: np.ndarray) -> np.ndarray:
        """Each image is run alone, so its answer cannot depend on its batch."""
        if not hasattr(self._threads, "interpreter"):
            with _GREETING:
                if not _GREETED.is_set():
                    _silence_greeting(self.content)
            self._threads.interpreter = _interpreter(self.content)
        interpreter = self._threads.interpreter
        entry, result = interpreter.get_input_details()[0], interpreter.get_output_details()[0]
        answers = np.empty((len(images), result["shape"][1]), np.float32)
        for index in range(len(images)):
            interpreter.set_tensor(entry["index"], images[index : index + 1])
            interpreter.invoke()
            answers[index] = interpreter.get_tensor(result["index"])[0]
        return answers

    def logits(self, images: np.ndarray) -> np.ndarray:
        return np.log(self.run(images) + 1e-9)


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
