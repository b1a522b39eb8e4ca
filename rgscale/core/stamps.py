"""The layout of a batch of cutouts, as tasks, stores and models share it.

A batch is `Rows` with these arrays. Angles are in radians from +x towards +y.

cutout       (n, CUTOUT, CUTOUT) unclipped Jy/beam; NaN where there are no data
neighbours   (n, CUTOUT, CUTOUT) the pixels of sidelobes and of unrelated sources
step         image pixels between neighbouring cutout pixels
centre_x     with centre_y, the source's place in cutout pixels from the middle; under one half
beam_pixels  the beam's width in cutout pixels
beam_ratio   its major axis over its minor
beam_angle   its major axis
zoom         below 1 for a source that reaches beyond SOURCE_BEAMS: the factor that makes it fit
rms          the local noise; NaN for a picture that is already clipped
mask         (n, PAPER_SIDE, PAPER_SIDE)
mask_scale   mask pixels to a cutout pixel
mask_angle   the mask's first principal axis
mask_mirror  whether the derotated image is mirrored too
derotated    (n, PAPER_SIDE, PAPER_SIDE) on the mask's pixels, with that axis along x
"""

PAPER_SIDE = 150
CUTOUT = 212  # Wide enough to turn the paper's square by any angle.
SOURCE_BEAMS = 24
FEATURES = ("bent", "fr_ratio", "n_cores", "core_fraction")
SCALARS = (
    *("step", "centre_x", "centre_y", "beam_pixels", "beam_ratio", "beam_angle", "zoom", "rms"),
    *("mask_scale", "mask_angle", "mask_mirror"),
)
