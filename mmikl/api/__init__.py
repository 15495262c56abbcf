"""The Python interface. Its functions are reached as ``mmikl.add`` and so on."""
