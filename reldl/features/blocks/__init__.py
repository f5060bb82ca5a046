"""The sources of a model's tabular features. `base.py` says how to add one."""
