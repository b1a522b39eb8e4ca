"""Pixels in; noise, islands and sources out."""
