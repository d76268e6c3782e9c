"""The models that tasks train. Each is one file or folder here, and `contract.py` says what it declares."""
