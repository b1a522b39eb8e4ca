"""Cutouts in; masks, features and the network's view out."""
