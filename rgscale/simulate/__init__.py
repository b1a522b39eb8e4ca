"""Synthetic radio fields with known truth."""
