"""Double precision, and a cache on disk, so that a new model of a known shape is not compiled again."""

from tempfile import TemporaryDirectory

import jax

CACHE = TemporaryDirectory()
jax.config.update("jax_enable_x64", True)
jax.config.update("jax_compilation_cache_dir", CACHE.name)
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
