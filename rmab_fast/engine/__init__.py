"""The kernel of each policy × randomizer, and the code that runs it. It names no part."""
