"""`doctor`: a module for each check, and `report`, which runs them."""
