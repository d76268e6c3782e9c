"""The pretrained networks behind the features, and how they run on each device and in each precision."""
