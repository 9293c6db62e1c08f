"""Local files: their names, hashes, descriptors and YAML."""
