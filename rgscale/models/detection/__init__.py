"""The detectors, as a kit of backbones, necks, heads, matchers and losses."""
