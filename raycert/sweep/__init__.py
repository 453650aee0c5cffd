"""The sweep file and its cells. Others use `reader` to read one, `expand` to get its `cells`, and
the sections' types."""
