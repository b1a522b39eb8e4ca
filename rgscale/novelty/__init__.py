"""How unlike the training galaxies a source looks."""
