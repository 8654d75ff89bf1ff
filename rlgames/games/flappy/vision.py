"""The report's vision pipeline: from a frame to an 84x84 mask of bird, pipes and ground."""

import numpy as np

from rlgames.core.errors import import_extra

SIDE, KEPT_ROWS = 84, 410

# Each range has a lowest and a highest hue, saturation and value, on OpenCV's scale.
BACKGROUND = {
    "sky": ((90, 50, 50), (130, 255, 255)),
    "clouds": ((40, 0, 130), (100, 120, 255)),
    "bushes": ((50, 100, 100), (75, 255, 255)),
}


def mask_of(frame: np.ndarray) -> np.ndarray:
    """From RGB (512, 288, 3) to uint8 (84, 84), in which 255 is all object."""
    # OpenCV is imported late, since on macOS it brings a second SDL that clashes with pygame's.
    cv2 = import_extra("cv2", "flappy")
    hsv = cv2.cvtColor(np.ascontiguousarray(frame), cv2.COLOR_RGB2HSV)
    parts = [cv2.inRange(hsv, np.array(low), np.array(high)) for low, high in BACKGROUND.values()]
    background = cv2.morphologyEx(
        np.bitwise_or.reduce(parts), cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8)
    )
    return cv2.resize(
        cv2.bitwise_not(background[:KEPT_ROWS]), (SIDE, SIDE), interpolation=cv2.INTER_AREA
    )
