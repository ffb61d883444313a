"""All that needs torch. Nothing imports it until a module or an optimizer is met."""
