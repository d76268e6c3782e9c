"""Extractors: their settings, inputs and columns. The networks are in `affectline.features.encoders`."""
