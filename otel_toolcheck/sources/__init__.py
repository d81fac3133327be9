"""Where stored spans are read from. `source.Source` is the interface, and `formats/` has a file for each format."""
