"""Pretrained networks in torch. Imported only after a cache miss."""
