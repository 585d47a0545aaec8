"""The bottom layer: how code is compiled and cached, and the memory that it works on."""
