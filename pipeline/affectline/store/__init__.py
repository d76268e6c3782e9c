"""The content-addressed cache: its layout, keys and immutable Parquet parts. Needs only pyarrow and numpy."""
