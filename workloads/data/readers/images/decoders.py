"""The supported image formats, and the decoder for each file suffix."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from workloads.data.limits import validate_image_size
from workloads.data.readers.base import translate_read_errors
from workloads.data.readers.images.base import ImageFile, ImageSequence
from workloads.data.readers.images.mrc import index_mrc
from workloads.data.readers.images.png import index_png
from workloads.data.readers.images.tiff import index_tiff
from workloads.errors import InputError


@dataclass(frozen=True)
class Decoder:
    """An image format, with the function that finds the images in a file from its headers."""

    name: str
    suffixes: tuple[str, ...]
    index_images: Callable[[ImageFile], list[ImageSequence]]

    def list_sequences(self, file: ImageFile) -> list[ImageSequence]:
        """Return the file's images, unread. Raises `InputError` if it is empty, corrupt or over the limit."""
        with translate_read_errors(Path(file.origin), self.name):
            with file.open() as stream:
                if not stream.read(1):
                    raise InputError(f"{file.origin} is empty: it has 0 bytes. Replace or remove it.")
            sequences = self.index_images(file)
        for sequence in sequences:
            validate_image_size(file.origin, sequence.size)
        return sequences


PNG_DECODER = Decoder("PNG", (".png",), index_png)
TIFF_DECODER = Decoder("TIFF", (".tif", ".tiff", ".btf", ".tf8", ".stk"), index_tiff)
MRC_DECODER = Decoder("MRC", (".mrc", ".mrcs", ".map", ".mrc.gz", ".mrcs.gz", ".map.gz"), index_mrc)
DECODERS = (PNG_DECODER, TIFF_DECODER, MRC_DECODER)


def find_decoder(name: str) -> Decoder | None:
    """Return the decoder for a file name, or None if it has no image suffix."""
    return next((decoder for decoder in DECODERS if name.lower().endswith(decoder.suffixes)), None)
