"""A model of steps as one C99 header: a comment, the model's `constants`, and the templates in this folder.

The templates are plain C. Their prefix `model_` becomes the file's name, and in double `tanhf` becomes
`tanh`. `tests/estimators/test_export.py` holds them to the streams.
"""
