"""`status`: the facts, their views, the watch, and `report`, which joins them."""
