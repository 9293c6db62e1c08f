"""Finds a record's images, proves that they decode, and ties each to its place in a message."""

import base64
import io
import warnings
from pathlib import Path
from typing import Any

from converters.core import limits
from converters.core.conversation import IMAGE_MARK, Conversation
from converters.core.errors import MalformedRecord
from converters.core.extras import needs_extra
from converters.sources.fields import as_list, brief, wrong_kind

IMAGE_FIELDS = ("image", "images")
PLACEHOLDER = "<image>"
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF")


def file_state(path: str) -> tuple[int, int] | None:
    if not Path(path).is_file():
        return None
    status = Path(path).stat()
    return status.st_size, status.st_mtime_ns


def image_field(fields: dict[str, Any]) -> str:
    return "images" if "images" in fields else "image"


def is_visual(conversation: Conversation, fields: dict[str, Any], expects_images: bool) -> bool:
    """For a text model, a field named `image` that no message refers to is just unused."""
    if "image" in fields or "images" in fields:
        refers = any(PLACEHOLDER in message.content for message in conversation.messages)
        if expects_images or (refers and listed_images(fields)):
            return True
    for message in conversation.every_message():
        if message.images:
            return True
    return conversation.is_visual


def listed_images(fields: dict[str, Any]) -> list[Any]:
    field = image_field(fields)
    value = fields.get(field)
    if (
        isinstance(value, list)
        or (isinstance(value, str) and value.startswith('["'))
        or value == "[]"
    ):
        return as_list(field, value)
    return [value] if value else []


class ImageLoader:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.files: dict[str, tuple[int, int] | None] = {}  # so that a resumed run sees changes

    def attach(self, conversation: Conversation, listed: list[Any]) -> None:
        """Image parts that name no image of their own, or else `<image>`, take `listed` in turn."""
        messages = conversation.messages
        if listed and not any(message.images for message in messages):
            for message in messages:
                if message.role != "assistant":
                    message.images = (None,) * message.content.count(PLACEHOLDER)
                    message.content = message.content.replace(PLACEHOLDER, IMAGE_MARK)
        wanted = sum(image is None for message in messages for image in message.images)
        if wanted != len(listed):
            raise MalformedRecord(
                f"it has {len(listed)} images but {wanted} placeholders for them. "
                f"Give each image one {PLACEHOLDER} or image part, outside the answers"
            )
        remaining, total = iter(listed), 0
        for message in messages:
            if message.content.count(IMAGE_MARK) != len(message.images):
                raise MalformedRecord("a text holds the noncharacter U+FDD0. Remove it")
            if message.images and message.role == "assistant":
                raise MalformedRecord("an answer holds an image. Only text can be trained")
            loaded = []
            for image in message.images:
                loaded.append(self._load(next(remaining) if image is None else image))
                total += len(loaded[-1])
                if total > limits.IMAGE_BYTES_A_RECORD:
                    most = limits.IMAGE_BYTES_A_RECORD >> 20
                    raise MalformedRecord(f"its images pass the limit of {most} MiB. Shrink them")
            message.images = tuple(loaded)
        conversation.is_visual = True

    def _load(self, image: Any) -> bytes:
        if isinstance(image, dict):
            image = image.get("bytes") or image.get("path") or image.get("url")
        if not isinstance(image, str | bytes):
            raise wrong_kind("image", image, "a path or the bytes of an image file")
        name = f"image {brief(image)}" if isinstance(image, str) else "an image"
        data = image if isinstance(image, bytes) else self._read(name, image)
        if len(data) > limits.IMAGE_BYTES:
            raise MalformedRecord(
                f"{name} passes the limit of {limits.IMAGE_BYTES >> 20} MiB. Shrink it"
            )
        _check_decodes(name, data)
        return data

    def _read(self, name: str, place: str) -> bytes:
        if place.startswith(("http://", "https://")):
            raise MalformedRecord(f"{name} is a web address. Download it, and give its path")
        try:
            if place.startswith("data:"):
                return base64.b64decode(place.partition(",")[2])
            path = str(self._folder / place.removeprefix("file://"))
            self.files[path] = file_state(path)
            if self.files[path] is None:
                raise MalformedRecord(
                    f"{name} is not in {self._folder}. Name the images' folder with --image-folder"
                )
            with open(path, "rb") as file:
                return file.read(limits.IMAGE_BYTES + 1)
        except (OSError, ValueError) as error:
            raise MalformedRecord(f"{name} cannot be read ({error}). Replace it") from error


def _check_decodes(name: str, data: bytes) -> None:
    with needs_extra("vision", "Reading images"):
        from PIL import Image
    too_large = MalformedRecord(
        f"{name} passes the limit of {limits.IMAGE_PIXELS:,} pixels. Shrink it"
    )
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            image = Image.open(io.BytesIO(data), formats=_FORMATS)
            if image.width * image.height <= limits.IMAGE_PIXELS:
                image.convert("RGB")
                return
    except Image.DecompressionBombError:
        pass
    except Exception as error:  # Pillow's decoders raise many kinds
        raise MalformedRecord(
            f"{name} is broken, or none of {', '.join(_FORMATS)}. Replace it"
        ) from error
    raise too_large
