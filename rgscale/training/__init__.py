"""Grids of networks, trained on Ray Tune."""
