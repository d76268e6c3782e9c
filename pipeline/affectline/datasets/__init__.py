"""One adapter for each kind of corpus, which reads its files into a list of samples."""
