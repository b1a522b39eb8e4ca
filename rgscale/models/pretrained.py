"""Published weights for a backbone."""

from pathlib import Path

from rgscale.core.errors import RgscaleError
from rgscale.core.rows import Rows

# A weight that only the last block of each ResNet has, by its name in torchvision's layout.
_LAST = {"resnet18": "4.1.conv2", "resnet50": "3.5.conv3", "resnet101": "3.22.conv3"}


def fetch_resnet(name: str, kind: str) -> Rows:
    """From Hugging Face by name, or from a safetensors file. That format holds no code."""
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    try:
        path = name if Path(name).is_file() else hf_hub_download(name, "model.safetensors")
        weights: Rows = load_file(path)
    except Exception as error:  # The hub's, its HTTP client's and safetensors' share no base.
        raise RgscaleError(
            f"pretrained = {name!r}: these weights cannot be loaded ({type(error).__name__}). "
            "Give a name such as timm/resnet18.a1_in1k, or the path of its model.safetensors."
        ) from error
    held = [each for each, last in _LAST.items() if f"layer{last}.weight" in weights]
    if held[-1:] != [kind]:
        raise RgscaleError(
            f"pretrained = {name!r}: this is no {kind}. Give that backbone's weights."
        )
    return weights
