"""The blocks that views are made of, each with an HTML form and a text form."""
