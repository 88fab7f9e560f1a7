"""Input that is images, as Pillow holds them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

GREY_MODES = ("1", "L", "LA", "I", "I;16", "I;16B", "I;16L", "F")
WHITE = 255
WHITES = (1, 255, 65535)  # an image of wide values does not say which of these it has


def are_images(values: Any) -> bool:
    """Say whether this is an image, or a sequence that starts with one."""
    is_listed = isinstance(values, Sequence) and not isinstance(values, str) and len(values) > 0
    return hasattr(values[0] if is_listed else values, "getbands")


def as_shown(image: Any) -> Any:
    """Return an image as a viewer shows it: upright, on white, in 8-bit grey or RGB."""
    from PIL import Image, ImageOps  # slow to import

    image = ImageOps.exif_transpose(image)
    mode = "L" if image.mode in GREY_MODES else "RGB"
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion would clip at 255
        values = np.nan_to_num(np.asarray(image, np.float64))
        white = next((each for each in WHITES if values.max() <= each), values.max())
        white = WHITES[-1] if image.mode.startswith("I;16") else white
        return Image.fromarray((WHITE / white * values).round().clip(0, WHITE).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert(mode)
