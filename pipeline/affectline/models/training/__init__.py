"""What models share for fitting. These modules import torch, so a model imports them inside its methods."""
