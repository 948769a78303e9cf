"""The protocols that clients speak. We read them and refuse in them, and never translate between them."""
