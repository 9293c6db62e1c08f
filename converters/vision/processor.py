"""A model's own processor: the tokens that stand for an image, and the tensors that show it."""

import io
import json
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from converters.core.arrays import IntMatrix, IntVector
from converters.core.errors import MindshardError
from converters.core.extras import needs_extra, needs_release
from converters.vision.cells import unpack_images

# Those whose tokens and tensors the tests hold against the processor's own call.
_PROCESSORS = {
    "MllamaImageProcessor": "MllamaProcessor",
    "Idefics3ImageProcessor": "Idefics3Processor",
}

IMAGE_TENSORS = (
    *("pixel_values", "pixel_attention_mask"),
    *("aspect_ratio_ids", "aspect_ratio_mask", "cross_attention_mask"),
)

Tensors = dict[str, NDArray[Any]]


class ImageProcessor:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._tokens_for_size = lru_cache(4096)(self._tokens_for)

    def __reduce__(self) -> tuple[type["ImageProcessor"], tuple[Path]]:
        return ImageProcessor, (self._folder,)

    @cached_property
    def _processor(self) -> Any:
        with needs_extra("vision", "Image dialogues"):
            import PIL  # noqa: F401
            import transformers
        needs_release("transformers", "4.57", "An image dialogue")  # 4.51 demands PyTorch for it
        settings: dict[str, Any] = {}
        for name in ("processor_config.json", "preprocessor_config.json"):
            if (self._folder / name).is_file():
                found = json.loads((self._folder / name).read_bytes())
                settings |= found.get("image_processor", found)
        if not settings:
            raise MindshardError(
                f"{self._folder}: the processor's files are missing. Copy it again."
            )
        kind = str(settings.get("image_processor_type")).removesuffix("Fast").removesuffix("Pil")
        if kind not in _PROCESSORS:
            raise MindshardError(
                f"{self._folder}: its image processor is {kind}. Image dialogues work with those "
                "of Llama 3.2 Vision and of SmolVLM (Idefics3)."
            )
        processor = getattr(transformers, _PROCESSORS[kind]).from_pretrained(self._folder)
        # With torchvision installed it would resize differently, and hosts would disagree.
        on_pillow = getattr(transformers, f"{kind}Pil", None) or getattr(transformers, kind)
        processor.image_processor = on_pillow.from_pretrained(self._folder)
        return processor

    @cached_property
    def placeholder(self) -> int:
        return int(
            self._processor.tokenizer.convert_tokens_to_ids(str(self._processor.image_token))
        )

    def tokens(self, image: bytes) -> list[int]:
        """What takes the placeholder's place. It depends on the image's size alone."""
        return self._tokens_for_size(_opened(image).size)

    def _tokens_for(self, size: tuple[int, int]) -> list[int]:
        from PIL import Image

        processor = self._processor
        if self._cross_attends:
            return [self.placeholder]
        text, blank = str(processor.image_token), Image.new("RGB", size)
        return list(processor(text=[text], images=[[blank]], add_special_tokens=False).input_ids[0])

    @property
    def _cross_attends(self) -> bool:
        return type(self._processor).__name__ == "MllamaProcessor"

    def batch_tensors(self, cells: list[bytes], ids: IntMatrix) -> Tensors:
        """For rows as they are stored: their `images` cells and their input ids."""
        rows = zip(map(unpack_images, cells), ids, strict=True)
        return stacked([self._tensors(images, row) for images, row in rows])

    def _tensors(self, images: list[bytes], ids: IntVector) -> Tensors:
        """For one row. Without images: zeros, in the shapes of one small image."""
        from PIL import Image

        decoded = [_opened(image).convert("RGB") for image in images]
        small = {} if images or self._cross_attends else {"do_image_splitting": False}
        output = self._processor.image_processor([decoded or [Image.new("RGB", (8, 8))]], **small)
        tiles = output.pop("num_tiles", None)
        tensors = {name: np.asarray(values[0]) for name, values in output.items()}
        if self._cross_attends:
            mask = np.zeros((len(ids), *tensors["aspect_ratio_mask"].shape), np.int64)
            for number, (start, end) in enumerate(self._attending_spans(ids)):
                mask[start:end, number, : tiles[0][number]] = 1
            tensors["cross_attention_mask"] = mask
        return tensors if images else {name: values * 0 for name, values in tensors.items()}

    def _attending_spans(self, ids: IntVector) -> list[tuple[int, int]]:
        """Which positions attend to each image."""
        from transformers.models.mllama.processing_mllama import get_cross_attention_token_mask

        spans = get_cross_attention_token_mask(ids.tolist(), self.placeholder)
        return [(start, len(ids) if end == -1 else end) for start, end in spans]


def _opened(image: bytes) -> Any:
    from PIL import Image

    return Image.open(io.BytesIO(image))


def stacked(rows: list[Tensors]) -> Tensors:
    """Rows differ in their number of images or tiles. Processors fill up with zeros."""
    batch = {}
    for name, first in rows[0].items():
        shape = np.max([row[name].shape for row in rows], axis=0)
        batch[name] = np.zeros((len(rows), *shape), first.dtype)
        for number, row in enumerate(rows):
            batch[name][number][tuple(slice(size) for size in row[name].shape)] = row[name]
    if "aspect_ratio_mask" in batch:
        batch["aspect_ratio_mask"][:, :, 0] = 1  # an absent image still has one tile
    return batch
