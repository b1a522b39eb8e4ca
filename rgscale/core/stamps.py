"""The layout of a batch of cutouts, as tasks, stores and models share it.

A batch is `Rows` with these arrays:

cutout       (n, CUTOUT, CUTOUT) unclipped Jy/beam; NaN where there are no data
step         image pixels between neighbouring cutout pixels
beam_pixels  the beam's width in cutout pixels
rms          the local noise; NaN for a picture that is already clipped
mask         (n, PAPER_SIDE, PAPER_SIDE) on the image's own pixels
mask_angle   the mask's first principal axis, in radians from +x towards +y
derotated    (n, PAPER_SIDE, PAPER_SIDE) the image's own pixels with that axis horizontal
"""

PAPER_SIDE = 150
CUTOUT = 212  # Wide enough to turn the paper's square by any angle.
FEATURES = ("bent", "fr_ratio", "n_cores", "core_fraction")
SCALARS = ("step", "beam_pixels", "rms", "mask_angle")
