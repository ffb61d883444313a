"""All that needs JAX. Nothing imports it until `Network.from_jax` or `to_pytree` is called."""
