"""Searches over designs, and checks of them."""
