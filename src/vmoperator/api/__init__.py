"""The data: each kind as a pydantic model, and machines as providers report them."""
