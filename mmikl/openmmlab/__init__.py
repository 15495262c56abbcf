"""All that touches the global state of MMEngine and the hosts."""
