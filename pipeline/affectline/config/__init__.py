"""The project file, affectline.toml: reading it, checking it and writing a first one."""
