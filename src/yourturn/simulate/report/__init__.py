"""A comparison of policies, as tables of text and as a web page."""
