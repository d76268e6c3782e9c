"""What a user's own feature, dataset or model derives from. The names in `__all__` are public."""

from affectline.plugins.bases import Corpus, Feature
from affectline.plugins.model import Model
from affectline.plugins.network import Network

__all__ = ["Corpus", "Feature", "Model", "Network"]
