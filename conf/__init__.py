"""The YAML files of the built-in config groups, installed as `rltrain.conf`."""
