"""How each kind of row gets its figures."""
